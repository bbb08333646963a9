"""Tokenization and TF-IDF vectorization of reviews."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer, TfidfTransformer

from doxa_core.domain.design import Indexes

_WORD = re.compile(r"[^\W\d_]{2,}")
_CONTACT = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.]+|\+?\d(?:[ ()-]{0,2}\d){8,}")
_STOP_WORDS = ENGLISH_STOP_WORDS | {
    *("app", "apps", "application", "just", "really", "im", "ive", "ve", "ll", "don", "dont"),
    *("doesn", "doesnt", "didn", "didnt", "isn", "won", "got", "does", "did"),
}
_MIN_DOCUMENT_FREQUENCY = 3
_MAX_TERMS = 20_000


class ReviewVectorizer:
    """Counts terms once for a corpus. A subset's vocabulary depends only on its own reviews."""

    def __init__(self, texts: Sequence[str]) -> None:
        # CountVectorizer rejects an empty vocabulary, which a file with only ratings would have.
        counter = CountVectorizer(analyzer=extract_terms, dtype=np.float32)
        self._counts = counter.fit_transform([*texts, "padding"])[:-1]
        self._terms = counter.get_feature_names_out()

    def compute_tfidf(self, rows: Indexes) -> tuple[csr_matrix[np.float32], list[str]]:
        """Return the TF-IDF matrix of `rows`, and the term of each column."""
        counts = self._counts[rows]
        frequencies = counts.getnnz(axis=0)
        ranked = np.argsort(-frequencies, kind="stable")[:_MAX_TERMS]
        columns = np.sort(ranked[frequencies[ranked] >= _MIN_DOCUMENT_FREQUENCY])
        counts = counts[:, columns].sorted_indices()
        if len(columns):
            counts = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
        return counts, self._terms[columns].tolist()


def redact_contacts(text: str) -> str:
    """Replace the email addresses and phone numbers that reviewers leave for support staff."""
    return _CONTACT.sub("…", text)


def extract_terms(text: str) -> list[str]:
    text = redact_contacts(text) if "@" in text else text
    return [word for word in _WORD.findall(text.lower()) if word not in _STOP_WORDS]
