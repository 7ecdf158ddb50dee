"""How long the inbox takes to open with 100 threads and with 10,000, each of which has a call waiting.

python benchmarks/inbox.py
"""

import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from bigtool import Workbench
from bigtool.runs.services import open_database
from bigtool.settings import Settings

SIZES = (100, 10_000)
ROUNDS = 50


def filled(folder: Path, threads: int) -> Workbench:
    """One real thread that waits, and copies of the rows that the inbox reads."""
    path = folder / "bigtool.toml"
    path.write_text("search.embedder = false")
    bench = Workbench.open(path)
    bench.new_thread().send("what is the sum of 2 and 3?").wait()
    database = open_database(Settings(path))
    with database.transaction():
        for table in ("threads", "branches", "calls"):
            (row,) = database.rows(f"SELECT * FROM {table}")
            row.pop("number", None)
            for copy in range(1, threads):
                ids = {column: f"{row[column]}-{copy}" for column in ("id", "thread_id", "branch_id") if column in row}
                database.insert(table, **row | ids)
    database.close()
    assert bench.inbox.count() == threads
    return bench


def seconds_to_open(bench: Workbench) -> float:
    began = time.perf_counter()
    bench.inbox.count()
    bench.inbox.calls()
    return time.perf_counter() - began


def main() -> None:
    with ExitStack() as stack:
        folders = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in SIZES]
        benches = [stack.enter_context(filled(folder, size)) for folder, size in zip(folders, SIZES, strict=True)]
        rounds = [[seconds_to_open(bench) for bench in benches] for _ in range(ROUNDS)]
    few, many = map(statistics.median, zip(*rounds, strict=True))
    print(f"{SIZES[0]:,} threads: {few * 1000:.1f} ms; {SIZES[1]:,}: {many * 1000:.1f} ms; ratio {many / few:.2f}")


if __name__ == "__main__":
    main()
