"""Scoring a file of labelled requests."""

from contextlib import closing

import pytest

from bigtool.catalog.search import Index, Miss, Report, evaluate
from bigtool.catalog.tool import Tool
from bigtool.errors import InvalidInput
from bigtool.storage.sqlite import SqliteDatabase

GOOD = '{"query": "rain", "tools": ["weather"]}'


@pytest.fixture
def score(tmp_path):
    with closing(SqliteDatabase(tmp_path)) as database, closing(Index(database, None)) as index:
        index.replace([Tool("s/weather", "s", "weather", "rain", {}), Tool("s/post", "s", "post", "mail", {})])

        def score(content, limit=5):
            path = tmp_path / "requests.jsonl"
            if content is not None:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
            return evaluate(index.search, path, limit)

        yield score


def test_recall_is_averaged_over_requests_and_misses_are_listed(score):
    report = score(GOOD + '\n{"query": "mail", "tools": ["s/post", "weather"], "id": 7}')
    assert report == Report(2, 0.75, [Miss("mail", ["weather"], ["s/post"])])


def test_only_hits_within_the_limit_count(score):
    both = '{"query": "rain mail", "tools": ["post", "weather"]}'
    assert (score(both, limit=1).recall, score(both, limit=2).recall) == (0.5, 1)


@pytest.mark.parametrize(
    "content",
    [
        f"\ufeff\r\n{GOOD}\r\n \r\n",
        '{"Query": "rain\u2028", "TOOLS": " weather "}',
        '{"query": "rain", "tools": ["Weather"]}',
        '{"query": "rain", "tools": ["post"], "alternatives": {"post": ["weather"]}}',
    ],
)
def test_files_as_people_write_them(score, content):
    assert score(content) == Report(1, 1, [])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{oops", "not valid JSON"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
        ("[]", "not a JSON object"),
        ('{"tools": ["post"]}', '"query" must'),
        ('{"query": "x", "tools": []}', '"tools" must'),
        ('{"query": "x", "tools": [1]}', '"tools" must'),
        ('{"query": "x", "tools": ["post"], "alternatives": ["a"]}', '"alternatives" must'),
    ],
)
def test_a_bad_line_is_named_with_its_cure(score, line, cause):
    with pytest.raises(InvalidInput, match=f"line 3: .*{cause}.*Write one request on each line"):
        score(f"{GOOD}\n\n{line}")


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "Check the path"), ("\n", "no requests"), (GOOD.encode("utf-16"), "Save it as UTF-8")]
)
def test_an_unusable_file_is_refused(score, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        score(content)
