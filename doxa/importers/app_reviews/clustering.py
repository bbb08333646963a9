"""K-means clustering of an audience's training reviews by text and star rating."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from doxa.importers.app_reviews.corpus import Audience, ReviewCorpus
from doxa.importers.app_reviews.vectorizer import ReviewVectorizer
from doxa_core.domain.design import Indexes

PERSONA_MODEL = "k-means on TF-IDF and stars"

_SEED = 42
_MIN_REVIEWS_PER_CLUSTER = 30
_MAX_FIT_REVIEWS = 20_000
_SVD_DIMENSIONS = 24
_STAR_WEIGHT = 0.3
"""Scales a 4-star difference to about the distance between two reviews that share no term."""


@dataclass(frozen=True)
class Cluster:
    key: str
    audience: Audience
    rows: Indexes
    tfidf: csr_matrix[np.float32]
    """The TF-IDF matrix of the cluster's reviews, in the order of `rows`."""
    terms: list[str]
    keywords: list[str]
    """The terms that best distinguish the cluster from the rest of its audience."""


def find_clusters(
    training: ReviewCorpus, vectorizer: ReviewVectorizer, audience: Audience, max_cluster_count: int
) -> list[Cluster]:
    """Return the clusters of `audience`, largest first. They depend only on its own reviews."""
    rows = training.get_app_rows(*audience.apps)
    tfidf, terms = vectorizer.compute_tfidf(rows)
    # Multithreaded summation order is nondeterministic, and can change a review's cluster.
    with threadpool_limits(1):
        labels = _assign_clusters(tfidf, training.stars[rows], max_cluster_count)
    masks = sorted((labels == label for label in np.unique(labels)), key=lambda mask: -mask.sum())
    audience_mean = _compute_column_means(tfidf) if len(masks) > 1 else 0
    clusters = []
    for number, is_member in enumerate(masks, 1):
        cluster_tfidf = tfidf[np.flatnonzero(is_member)]
        lift = _compute_column_means(cluster_tfidf) - audience_mean
        keywords = [
            terms[index] for index in np.argsort(-lift, kind="stable")[:12] if lift[index] > 0
        ]
        key = f"{audience.name}/{number}"
        clusters.append(Cluster(key, audience, rows[is_member], cluster_tfidf, terms, keywords))
    return clusters


def _assign_clusters(
    tfidf: csr_matrix[np.float32], stars: Indexes, max_cluster_count: int
) -> Indexes:
    fit_rows = np.sort(np.random.default_rng(_SEED).permutation(len(stars))[:_MAX_FIT_REVIEWS])
    points = stars[:, None] * _STAR_WEIGHT
    if tfidf.shape[1]:
        *_, components = randomized_svd(tfidf[fit_rows], _SVD_DIMENSIONS, random_state=_SEED)
        points = np.hstack([points, normalize(tfidf @ components.T)])
    distinct_count = len(np.unique(points[fit_rows].round(4), axis=0))
    cluster_count = max(
        1, min(max_cluster_count, len(stars) // _MIN_REVIEWS_PER_CLUSTER, distinct_count)
    )
    model = KMeans(cluster_count, n_init=4, random_state=_SEED).fit(points[fit_rows])
    return np.asarray(model.predict(points), dtype=np.int64)


def _compute_column_means(tfidf: csr_matrix[np.float32]) -> NDArray[np.float64]:
    return np.asarray(tfidf.sum(axis=0), dtype=np.float64).ravel() / tfidf.shape[0]
