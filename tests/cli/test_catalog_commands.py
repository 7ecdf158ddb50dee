"""check, search and eval."""

import json

import pytest

from tests.support.openai_server import KEY, OpenAIServer

BROKEN_SOURCE = '[sources.gone]\npython = "gone.py"'
STEERING = "\x1b]0;title\x07\x1b[2J\x9b31m\rover\u202e"


def test_check_reports_each_source_and_needs_no_model(bigtool):
    lines = bigtool("check").stdout.splitlines()

    assert lines[1].split() == ["shop", "python", "ready", "4"]
    assert "No model is configured" in lines[-1]


def test_check_fails_on_a_broken_source_and_still_reports_the_others(bigtool, project):
    project.configure(BROKEN_SOURCE)
    report = json.loads(bigtool("check", "--json", exit_code=1).stdout)

    assert not report["ok"]
    assert {source["name"]: source["status"] for source in report["sources"]} == {"shop": "ready", "gone": "failed"}
    assert "gone.py" in bigtool("check", exit_code=1).stdout


def test_check_fails_when_an_mcp_server_does_not_start(bigtool, project):
    (project.folder / "mcp.json").write_text('{"mcpServers": {"kit": {"command": "no-such-program"}}}')
    project.configure('[sources.editor]\nmcp = "mcp.json"')

    assert 'editor, kit: Found no program "no-such-program"' in bigtool("check", exit_code=1).stdout


@pytest.mark.parametrize(("key", "status", "exit_code"), [(KEY, "ready", 0), ("sk-the-wrong-key", "failed", 1)])
def test_check_tries_the_model(bigtool, project, key, status, exit_code):
    with OpenAIServer() as server:
        project.set_env(OPENAI_BASE_URL=server.url, OPENAI_API_KEY=key)
        result = bigtool("check", "--json", exit_code=exit_code)

    assert json.loads(result.stdout)["model"]["status"] == status
    assert key not in result.output


def test_what_a_source_prints_stays_out_of_the_json(bigtool, project):
    project.set_env(GREETING="hello from .env")
    (project.folder / "shop.py").write_text("import os\nprint(os.environ['GREETING'])\ndef ping(): 'Ping.'")
    result = bigtool("check", "--json")

    assert json.loads(result.stdout)["ok"]
    assert "hello from .env" in result.stderr


def test_search_ranks_and_says_what_is_left_out(bigtool, project):
    project.configure(BROKEN_SOURCE, builtin_tools=True)
    result = bigtool("search", "refund", "an order", "--limit", 2)

    assert result.stdout.split()[:5] == ["1.000", "shop/refund", "Refund", "an", "order."]
    assert len(result.stdout.splitlines()) == 2
    assert "gone is left out" in result.stderr
    assert "keywords only" in result.stderr


def test_search_in_one_source(bigtool, project):
    project.configure(builtin_tools=True)

    assert [hit["id"] for hit in json.loads(bigtool("search", "weather", "--source", "web", "--json").stdout)] == [
        "web/web_search"
    ]
    assert 'Did you mean "shop"' in bigtool("search", "weather", "--source", "shpo", exit_code=2).stderr


def test_a_search_that_finds_nothing(bigtool):
    assert "No tool matches" in bigtool("search", "xylophone").stderr
    assert json.loads(bigtool("search", "xylophone", "--json").stdout) == []


def test_a_tool_cannot_steer_the_terminal(bigtool, project):
    (project.folder / "shop.py").write_text(f"def paint():\n    {'Paint ' + STEERING!r}")
    (project.folder / "gone.py").write_text(f"raise ValueError({STEERING!r})")
    project.configure(BROKEN_SOURCE)

    for result in bigtool("search", "paint"), bigtool("search", "paint", "--json"), bigtool("check", exit_code=1):
        assert "]0;title" in result.stdout
        assert result.output.replace("\n", "").isprintable()


def test_eval_waits_for_the_vectors_and_lists_the_misses(bigtool, project):
    project.configure(embedder=True)
    requests = [{"query": "is it going to rain?", "tools": ["weather"]}, {"query": "refund it", "tools": ["explode"]}]
    (project.folder / "mine.jsonl").write_text("\n".join(map(json.dumps, requests)))

    report = json.loads(bigtool("eval", "mine.jsonl", "--limit", 1, "--json").stdout)
    assert report["recall"] == 0.5
    assert report["misses"] == [{"query": "refund it", "missing": ["explode"], "found": ["shop/refund"]}]
    text = bigtool("eval", "mine.jsonl", "--limit", 1).stdout
    assert "missing: explode" in text
    assert "Recall@1: 50.0%" in text


def test_eval_names_the_bad_line(bigtool, project):
    (project.folder / "mine.jsonl").write_text('{"query": "a", "tools": ["b"]}\n{')

    assert "mine.jsonl, line 2" in bigtool("eval", "mine.jsonl", exit_code=1).stderr
    assert "Can't read other.jsonl" in bigtool("eval", "other.jsonl", exit_code=1).stderr
