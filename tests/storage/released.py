"""Adds a database in today's format to formats/, for every later release to open: python -m tests.storage.released"""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from bigtool import Approve, Deny, Mock
from bigtool.storage.migrations import MIGRATIONS
from tests.support.project import Project
from tests.support.scripted import Scripted, call, calls

FORMATS = Path(__file__).parent / "formats"
HUGE = 2**70


def fill(project):
    model = Scripted(calls(call("refund", order="A-1 ✓", amount=HUGE)), "Refunded.", "It failed.", "Not refunded.")
    bench = project.open(model)
    bench.catalog.add_source("drafts", '[{"name": "ship", "description": "Ship an order."}]', definitions="pasted")

    thread = bench.new_thread()
    paused = thread.send("refund order A-1").wait()
    call_id = paused.pending[0].id
    thread.decide(paused.id, {call_id: Approve()}).wait()
    for name, decision in {"mocked": Mock("timed out", error=True), "denied": Deny("too much"), "open": None}.items():
        again = thread.fork(paused.id).wait()
        thread.name_branch(again.branch_id, name)
        if decision:
            thread.decide(again.id, {call_id: decision}).wait()

    counter = bench.new_thread("counter")
    counter.configure(pause_after=["first"])
    counter.send("count").wait()

    bench.rules.add(effect="allow", tool="shop/weather", when={"city": {"one_of": ["Oslo"]}})
    bench.catalog.set_flag("shop/explode", "disabled")
    bench.close()


def main():
    target = FORMATS / f"{len(MIGRATIONS)}.sqlite"
    with TemporaryDirectory() as folder, Project(Path(folder)) as project:
        fill(project)
        with closing(sqlite3.connect(project.folder / ".bigtool" / "bigtool.sqlite")) as database:
            FORMATS.mkdir(exist_ok=True)
            database.execute("VACUUM INTO ?", [str(target)])  # refuses to replace a released one


if __name__ == "__main__":
    main()
