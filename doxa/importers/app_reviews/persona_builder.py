"""Generation of a persona, with its description, from a cluster of reviews."""

from collections.abc import Sequence
from statistics import median

from doxa.importers.app_reviews.clustering import Cluster
from doxa.importers.app_reviews.corpus import ReviewCorpus
from doxa.importers.app_reviews.themes import Topic
from doxa.importers.app_reviews.vectorizer import extract_terms
from doxa_core.domain.persona import Persona

AUDIENCE = "audience"
"""The persona attribute that a question's universe selects on."""

_MIN_DOMINANT_SHARE = 0.7
_MIN_TOPIC_SHARE = 0.15


def build_persona(cluster: Cluster, training: ReviewCorpus) -> Persona:
    audience, rows = cluster.audience, cluster.rows
    mood, stars = _describe_ratings(training.count_stars(rows).tolist())
    apps = _join_phrases(audience.apps, "or") if len(audience.apps) <= 6 else audience.name
    sentences = [
        f"You are {mood} user of {apps}. You {stars}, and {_describe_style(cluster, training)}."
    ]
    if topics := _find_frequent_topics(cluster, training):
        sentences.append(f"You often bring up {'; '.join(topic.label for topic in topics)}.")
    app_name_terms = extract_terms(" ".join(audience.apps))
    if keywords := [f"“{word}”" for word in cluster.keywords if word not in app_name_terms][:5]:
        sentences.append(f"You use words like {_join_phrases(keywords, 'and')}.")
    return Persona(
        key=cluster.key,
        description=" ".join(sentences),
        weight=len(rows),
        attributes={AUDIENCE: audience.name},
    )


def _describe_ratings(star_counts: Sequence[int]) -> tuple[str, str]:
    """Return phrases for the persona's mood and usual rating, such as "an angry"."""

    def is_dominant(*stars: int) -> bool:
        return sum(star_counts[star - 1] for star in stars) >= _MIN_DOMINANT_SHARE * sum(
            star_counts
        )

    moods = {
        (5,): "a delighted",
        (1,): "an angry",
        (4, 5): "a satisfied",
        (1, 2): "a frustrated",
        (3, 4): "a lukewarm",
        (2, 3): "a disappointed",
        (3, 4, 5): "a fairly content",
        (1, 2, 3): "a dissatisfied",
    }
    for stars, mood in moods.items():
        if is_dominant(*stars):
            unit = "star" if stars == (1,) else "stars"
            return mood, f"usually give {_join_phrases([*map(str, stars)], 'or')} {unit}"
    return "an ambivalent", "give anything from 1 to 5 stars"


def _describe_style(cluster: Cluster, training: ReviewCorpus) -> str:
    median_word_count = median(
        len(training.reviews[row].text.split()) for row in cluster.rows.tolist()
    )
    if median_word_count < 1:
        return "seldom write anything"
    if median_word_count < 6:
        return "write only a few words"
    return "write a sentence or two" if median_word_count < 30 else "write at length"


def _find_frequent_topics(cluster: Cluster, training: ReviewCorpus) -> list[Topic]:
    shares = {topic: mask[cluster.rows].mean() for topic, mask in training.mentions.items()}
    frequent = (topic for topic, share in shares.items() if share >= _MIN_TOPIC_SHARE)
    return sorted(frequent, key=lambda topic: -shares[topic])[:3]


def _join_phrases(phrases: Sequence[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, (", ".join(phrases[:-1]), phrases[-1])))
