"""threads, export, audit and the commands for a team."""

import ast
import csv
import json
import os
import shutil
import sys

import pytest

from bigtool import Approve, Mock
from bigtool.cli.terminal import write_file
from tests.support.scripted import Scripted, call, calls


@pytest.fixture
def thread_id(project):
    """A call that ran on one branch, and was mocked on the branch "mocked", which is in use."""
    with project.open(Scripted(calls(call("weather", city="Zürich")))) as bench:
        thread = bench.new_thread()
        paused = thread.send("weather in Zürich").wait()
        thread.name_branch(paused.branch_id, "real")
        thread.decide(paused.id, {paused.pending[0].id: Approve()}).wait()
        again = thread.fork(paused.id).wait()
        thread.name_branch(again.branch_id, "mocked")
        thread.decide(again.id, {again.pending[0].id: Mock("hail")}).wait()
        return thread.id


def test_threads_gives_what_export_takes(bigtool, thread_id):
    [found] = json.loads(bigtool("threads", "weather", "--json").stdout)

    assert (found["id"], found["branches"]) == (thread_id, ["real", "mocked"])
    assert bigtool("threads").stdout.splitlines()[1].startswith(thread_id)
    assert "No threads" in bigtool("threads", "xylophone").stderr


def test_export_in_each_format_runs_no_tool(bigtool, project, thread_id):
    assert "def test_" in ast.unparse(ast.parse(bigtool("export", thread_id).stdout))
    assert json.loads(bigtool("export", thread_id, "--format", "JSON").stdout)["branch"] == "mocked"
    bigtool("export", thread_id, "--branch", "real", "--output", "real.MD")
    markdown = (project.folder / "real.MD").read_text(encoding="utf-8")

    assert markdown.startswith("# weather")
    assert "sunny in Zürich" in markdown
    assert "hail" not in markdown
    assert len(project.executions()) == 1


def test_reading_records_starts_no_source(bigtool, project, thread_id):
    started = project.folder / "started"
    (project.folder / "loud.py").write_text(f"open({str(started)!r}, 'w').close()\ndef shout(): 'Shout.'\n")
    with (project.folder / "bigtool.toml").open("a") as settings:
        settings.write('\n[sources.loud]\npython = "loud.py"\n')

    bigtool("threads")
    bigtool("audit")
    bigtool("export", thread_id, "--format", "markdown")
    assert not started.exists()

    bigtool("export", thread_id, "--format", "pytest")
    assert started.exists()


def test_export_names_what_is_wrong_and_keeps_the_old_file(bigtool, project, thread_id):
    (project.folder / "kept.py").write_text("kept")

    assert "bigtool threads" in bigtool("export", "nope", "-o", "kept.py", exit_code=1).stderr
    assert "real, mocked" in bigtool("export", thread_id, "--branch", "nope", "-o", "kept.py", exit_code=1).stderr
    assert "Can't write" in bigtool("export", thread_id, "-o", "no/folder.py", exit_code=1).stderr
    assert (project.folder / "kept.py").read_text() == "kept"


def test_audit_filters_and_formats(bigtool, project, thread_id):
    def actions(*filters):
        return [json.loads(line)["action"] for line in bigtool("audit", *filters).stdout.splitlines()]

    assert actions("--thread", thread_id, "--tool", "shop/*") == ["approve", "mock"]
    assert actions("--action", "approve") == ["approve"]
    assert actions("--limit", 1) == ["mock"]
    assert actions("--actor", "rule") == actions("--tool", "math/*") == actions("--thread", "other") == []

    bigtool("audit", "--action", "approve", "-o", "log.csv")
    with (project.folder / "log.csv").open(encoding="utf-8-sig", newline="") as file:
        [row] = csv.DictReader(file)
    assert json.loads(row["final"]) == {"city": "Zürich"}
    printed = bigtool("audit", "--action", "approve", "--format", "csv").stdout_bytes
    assert printed == (project.folder / "log.csv").read_bytes()


def test_an_export_is_exact_in_a_file_and_harmless_on_a_terminal(tmp_path, monkeypatch):
    write_file("\x1b]0;title\x07", tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == b"\x1b]0;title\x07"

    screen, terminal = os.openpty()
    with os.fdopen(screen, "rb", 0) as shown, os.fdopen(terminal, "w") as stdout, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        write_file("\x1b]0;title\x07", None)
        assert shown.read(100) == rb"\x1b]0;title\x07"


@pytest.mark.parametrize("command", ["worker", "copy-to-postgres"])
def test_team_commands_need_postgres(bigtool, command):
    assert "BIGTOOL_DATABASE_URL" in bigtool(command, exit_code=1).stderr


def test_copy_to_postgres(bigtool, project, thread_id, postgres_url):
    before = bigtool("export", thread_id).stdout
    project.use_database(postgres_url)

    assert "Threads: 1." in bigtool("copy-to-postgres").stdout
    shutil.rmtree(project.folder / ".bigtool")
    assert bigtool("export", thread_id).stdout == before
