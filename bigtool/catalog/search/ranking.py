"""Keyword and vector scores, fused into one ranking."""

import numpy as np

from bigtool.catalog.search.corpus import Corpus
from bigtool.catalog.search.lessons import Lift
from bigtool.catalog.search.words import sentences
from bigtool.catalog.tool import Hit

MAX_PARTS = 8
MEANING_WEIGHT = 0.6


def parts_of(request: str) -> list[str]:
    """The whole request, then its sentences if it has several: each may ask for another tool."""
    found = sentences(request)
    return [request, *found[:MAX_PARTS]] if len(found) > 1 else [request]


def score(corpus: Corpus, parts: list[str], vectors: np.ndarray | None, lift: Lift | None) -> np.ndarray:
    """From 0 to 1 for every tool. `vectors` are those of the parts, if the embedder gave any."""
    scores = _scaled(np.array([corpus.keywords.scores(part) for part in parts]))
    if vectors is not None and corpus.vectors is not None:
        embedded = corpus.embedded.copy()
        similarity = vectors @ corpus.vectors.T
        if lift:
            similarity[:, lift.rows] += lift.of(vectors)
        meaning = np.where(embedded, _scaled(similarity), scores)
        scores += MEANING_WEIGHT * (meaning - scores)
    return np.asarray(scores.max(axis=0))


def best(corpus: Corpus, scores: np.ndarray, request: str, limit: int, source: str | None) -> list[Hit]:
    named = [row for row in corpus.rows_named(request) if source in (None, corpus.tools[row].source)]
    scores[named] = 1
    if source is None:
        rows = _top(scores, limit)
    else:
        within = corpus.rows_in(source)
        rows = within[_top(scores[within], limit)]
    return [Hit(corpus.tools[row], float(scores[row])) for row in dict.fromkeys(named + rows.tolist())][:limit]


def _top(scores: np.ndarray, limit: int) -> np.ndarray:
    least = np.partition(scores, -limit)[-limit] if limit < len(scores) else 0
    rows = np.flatnonzero(scores >= max(least, 1e-6))
    return rows[np.argsort(-scores[rows], kind="stable")[:limit]]


def _scaled(scores: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(scores, 0) / np.maximum(scores.max(axis=1, keepdims=True), 1e-6))
