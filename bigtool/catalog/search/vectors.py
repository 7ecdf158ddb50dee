"""An embedder's vectors: made, checked and kept in the database."""

import hashlib
from collections.abc import Sequence

import numpy as np
from langchain_core.embeddings import Embeddings

from bigtool.errors import ModelError
from bigtool.storage.database import Database, slots

PROBE = "Which tool finds tomorrow's weather?"
PROBES = "probes"  # in place of an embedder's name, on the rows that hold each embedder's vector of PROBE
SAME_EMBEDDER = 0.98  # one model's vectors differ a little from one processor to the next
SPARE = 10_000  # vectors of removed tools that are kept, so that a source which comes back costs nothing


class Vectors:
    """Making one calls the embedder, which may have to download first."""

    def __init__(self, database: Database, embedder: Embeddings) -> None:
        self._database = database
        self._embedder = embedder
        probe = unit(np.array(embedder.embed_query(PROBE), np.float32))
        self._dimensions = len(probe)
        self.name = self._identify(probe)

    def of_requests(self, texts: Sequence[str]) -> np.ndarray:
        return self._checked([self._embedder.embed_query(text) for text in texts], len(texts))

    def stored(self, digests: Sequence[str]) -> dict[str, np.ndarray]:
        rows = self._database.rows(
            f"SELECT digest, vector FROM vectors WHERE embedder = ? AND digest IN ({slots(digests)})",
            self.name,
            *digests,
        )
        return {row["digest"]: from_bytes(row["vector"]) for row in rows}

    def of_passages(self, passages: list[str]) -> np.ndarray:
        return self._checked(self._embedder.embed_documents(passages), len(passages))

    def store(self, digests: Sequence[str], vectors: np.ndarray, name: str | None = None) -> None:
        self._database.execute_many(
            "INSERT INTO vectors (embedder, digest, vector) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            sorted((name or self.name, key, to_bytes(vector)) for key, vector in zip(digests, vectors, strict=True)),
        )

    def prune(self, in_use: set[str]) -> None:
        """Once there are too many vectors that no tool uses, remove them all."""
        if self._database.value("SELECT COUNT(*) FROM vectors WHERE embedder = ?", self.name) > len(in_use) + SPARE:
            rows = self._database.rows("SELECT digest FROM vectors WHERE embedder = ? ORDER BY digest", self.name)
            unused = [(self.name, row["digest"]) for row in rows if row["digest"] not in in_use]
            self._database.execute_many("DELETE FROM vectors WHERE embedder = ? AND digest = ?", unused)

    def _identify(self, probe: np.ndarray) -> str:
        """LangChain's embedders don't say which model they are, so one is known by what it makes of a fixed text."""
        for row in self._database.rows("SELECT digest, vector FROM vectors WHERE embedder = ? ORDER BY digest", PROBES):
            known = from_bytes(row["vector"])
            if known.shape == probe.shape and known @ probe > SAME_EMBEDDER:
                return str(row["digest"])
        name = hashlib.blake2b(to_bytes(probe), digest_size=8).hexdigest()
        self.store([name], probe[None], PROBES)
        return name

    def _checked(self, answer: list[list[float]], count: int) -> np.ndarray:
        vectors = np.array(answer, np.float32)
        if vectors.shape != (count, self._dimensions) or not np.isfinite(vectors).all():
            raise ModelError(f"The embedder did not give {self._dimensions} numbers for each text. Use another one.")
        return unit(vectors)


def unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))


def to_bytes(vector: np.ndarray) -> bytes:
    return vector.astype("<f4").tobytes()


def from_bytes(data: bytes) -> np.ndarray:
    return np.frombuffer(data, "<f4")
