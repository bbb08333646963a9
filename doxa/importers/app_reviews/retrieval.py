"""Retrieval of the evidence for a cell: quotes from the persona's own cluster."""

import zlib
from unicodedata import normalize

import numpy as np

from doxa.importers.app_reviews.clustering import Cluster
from doxa.importers.app_reviews.corpus import ReviewCorpus, intersect_rows
from doxa.importers.app_reviews.question_generators import QuestionSpec
from doxa.importers.app_reviews.themes import Topic
from doxa.importers.app_reviews.vectorizer import extract_terms, redact_contacts
from doxa_core.domain.design import Indexes
from doxa_core.domain.question import Question
from doxa_core.utils.text import format_count

_MAX_QUOTE_LENGTH = 300


class EvidenceRetriever:
    def __init__(self, training: ReviewCorpus, quote_count: int) -> None:
        self._training, self._quote_count = training, quote_count

    def retrieve_for_spec(self, spec: QuestionSpec, cluster: Cluster) -> str:
        """Quote a systematic sample of the reviews in `cluster` that `spec` is about."""
        training = self._training
        quotes_per_app = max(1, self._quote_count // len(spec.apps))
        selected = []
        for app in spec.apps:
            rows = intersect_rows(cluster.rows, training.get_app_rows(app))
            relevant = training.filter_rows(rows, spec.condition)
            topic = spec.subject if isinstance(spec.subject, Topic) else None
            selected += self._sample_systematically(
                relevant if len(relevant) else rows, quotes_per_app, spec.key, topic
            )
        return self._format_quotes(selected, cluster)

    def retrieve_for_question(self, question: Question, cluster: Cluster) -> str:
        """Quote the reviews most similar to `question`, padded with a systematic sample."""
        words = extract_terms(" ".join([question.stimulus, question.text, *question.option_texts]))
        query_terms = set(words).difference(extract_terms(" ".join(cluster.audience.apps)))
        query = np.array([term in query_terms for term in cluster.terms], dtype=np.float32)
        scores = cluster.tfidf @ query
        best = np.argsort(-scores, kind="stable")[: self._quote_count]
        nearest = cluster.rows[best[scores[best] > 0]].tolist()
        others = cluster.rows[~np.isin(cluster.rows, nearest)]
        padding = self._sample_systematically(
            others, self._quote_count - len(nearest), question.text, None
        )
        return self._format_quotes(nearest + padding, cluster)

    def _sample_systematically(
        self, rows: Indexes, count: int, seed: str, topic: Topic | None
    ) -> list[int]:
        """Sample `rows`, sorted by topic and stars, at equal intervals to preserve proportions."""
        rng = np.random.default_rng(zlib.crc32(seed.encode()))
        rows = rng.permutation(rows)
        mentions = self._training.mentions[topic][rows] if topic else np.zeros(len(rows))
        rows = rows[np.lexsort((self._training.stars[rows], mentions))]
        count = min(count, len(rows))
        indexes = [(2 * step + 1) * len(rows) // (2 * count) for step in range(count)]
        return [int(row) for row in rng.permutation(rows[indexes])]

    def _format_quotes(self, rows: list[int], cluster: Cluster) -> str:
        lines = []
        for review in (self._training.reviews[row] for row in rows):
            app = f" for {review.app}" if len(cluster.audience.apps) > 1 else ""
            quote = f"“{_sanitize_quote(review.text)}”" if review.text else "no comment"
            lines.append(f"{format_count(review.stars, 'star')}{app}: {quote}")
        return "\n".join(lines)


def _sanitize_quote(text: str) -> str:
    """Reduce `text` to one short line, so that it cannot imitate another quote or the prompt."""
    line = "".join(filter(str.isprintable, " ".join(text.split())))
    line = normalize("NFC", redact_contacts(line))
    return line if len(line) <= _MAX_QUOTE_LENGTH else f"{line[:_MAX_QUOTE_LENGTH]}…"
