"""Learning from approvals: a lesson is the vector of a request that led to an approved call."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from bigtool.catalog.search.corpus import Corpus
from bigtool.catalog.search.vectors import from_bytes, to_bytes, unit
from bigtool.storage.database import Database

LESSONS_PER_TOOL = 20
LESSON_WEIGHT = 3  # of the mean lesson, against 1 for the tool's own vector
HANDICAP = 0.05  # requests resemble each other more than descriptions, which would cost tools that have no lessons


@dataclass(frozen=True)
class Lift:
    """What lessons add to the similarity between requests and the tools in `rows`."""

    rows: np.ndarray
    shifts: np.ndarray  # from each tool's own vector to its blend with its lessons

    def of(self, requests: np.ndarray) -> np.ndarray:
        # Gains only, so that an odd lesson can't hide a tool from the requests that its description fits.
        return np.asarray(np.maximum(requests @ self.shifts.T, 0) - HANDICAP)


class Lessons:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, embedder: str, tool_id: str, vector: np.ndarray) -> None:
        of_tool = "FROM lessons WHERE embedder = ? AND tool_id = ?"
        with self._database.transaction():
            self._database.execute(f"DELETE {of_tool} AND vector = ?", embedder, tool_id, to_bytes(vector))
            self._database.insert("lessons", embedder=embedder, tool_id=tool_id, vector=to_bytes(vector))
            newest = f"SELECT id {of_tool} ORDER BY id DESC LIMIT {LESSONS_PER_TOOL}"
            self._database.execute(f"DELETE {of_tool} AND id NOT IN ({newest})", embedder, tool_id, embedder, tool_id)

    def clear(self) -> None:
        self._database.execute("DELETE FROM lessons")

    def count(self) -> int:
        return int(self._database.value("SELECT COUNT(*) FROM lessons"))

    def version(self) -> object:
        """Differs after any change, since ids are never used again."""
        return self._database.row("SELECT COUNT(*) AS lessons, SUM(id) AS ids FROM lessons")

    def lift(self, embedder: str, corpus: Corpus) -> Lift | None:
        by_row = defaultdict(list)
        for lesson in self._database.rows("SELECT tool_id, vector FROM lessons WHERE embedder = ?", embedder):
            row = corpus.row_of.get(lesson["tool_id"])
            if row is not None and corpus.embedded[row]:
                by_row[row].append(from_bytes(lesson["vector"]))
        if not by_row or corpus.vectors is None:
            return None
        rows = np.array(list(by_row))
        means = np.array([np.mean(requests, axis=0) for requests in by_row.values()])
        return Lift(rows, unit(corpus.vectors[rows] + LESSON_WEIGHT * means) - corpus.vectors[rows])
