"""What ranks first, with the real embedder and on keywords alone."""

from contextlib import closing

import pytest

from bigtool.catalog.search import Index, default_embedder
from bigtool.catalog.tool import Tool
from bigtool.storage.sqlite import SqliteDatabase


def tool(tool_id, description, parameters=None, alias=""):
    source, name = tool_id.split("/")
    return Tool(tool_id, source, name, description, parameters or {}, alias=alias)


SCRIPTS = {
    "Отправить письмо": "ПИСЬМО",
    "Υπολογισμός φόρου": "φορου",
    "تحويل العملات": "العملات",
    "मौसम की जानकारी": "मौसम",
    "ค้นหาร้านอาหารใกล้ฉัน": "ร้านอาหาร",
    "ホテルを予約する": "東京のホテルを予約したい",
    "날씨를 조회합니다": "오늘 서울 날씨 알려줘",
    "查询快递物流": "我的快递到哪了",
    "Größe der Straße": "STRASSE",
    "Réserver un café": "ｃａｆｅ",
}
PARCEL = {"properties": {"box": {"anyOf": [{"properties": {"speed": {"enum": ["overnight", 3]}}}, True]}}}
TOOLS = [
    tool("math/acos", "Return the arc cosine of x."),
    tool("math/log", "Return the natural logarithm of x."),
    tool("math/Log", "Write a line to the journal."),
    tool("git/log", "Show the commits."),
    tool("git/log_log", "Log a log of the log.", alias="git_log_2"),
    tool("git/do", ""),
    tool("git/listGitHubIssues", ""),
    tool("home/forecast", "The weather for the coming days."),
    tool("home/send_mail", "Send an email to a person."),
    tool("home/ship", "Hand over to the courier.", PARCEL),
    *(tool(f"world/t{n}", description) for n, description in enumerate(SCRIPTS)),
]


@pytest.fixture
def database(tmp_path):
    with closing(SqliteDatabase(tmp_path)) as database:
        yield database


@pytest.fixture(params=["keywords", "hybrid"])
def index(request, database):
    with closing(Index(database, default_embedder() if request.param == "hybrid" else None)) as index:
        load(index, TOOLS)
        assert request.param == "keywords" or index.progress().problem is None
        yield index


def load(index, tools):
    index.replace(tools)
    assert index.wait_until_indexed(300)


def ids(index, query, limit=1, source=None):
    return [hit.tool.id for hit in index.search(query, limit, source)]


@pytest.mark.parametrize("index", ["hybrid"], indirect=True)
def test_meaning_finds_a_tool_that_shares_no_word(index):
    assert ids(index, "will it rain tomorrow?") == ["home/forecast"]


def test_an_exact_name_id_or_alias_is_first(index):
    assert ids(index, "log", 3) == ["git/log", "math/log", "math/Log"]
    assert ids(index, "Log") == ["math/Log"]
    assert ids(index, " MATH/acos\n") == ["math/acos"]
    assert ids(index, "git_log_2") == ["git/log_log"]
    assert ids(index, "do") == ["git/do"]


def test_stems_parts_of_names_and_nested_parameters_match(index):
    assert ids(index, "committing") == ["git/log"]
    assert ids(index, "github") == ids(index, "issue") == ["git/listGitHubIssues"]
    assert ids(index, "overnight") == ["home/ship"]


def test_words_in_any_script_match(index):
    assert {index.search(query, 1)[0].tool.description: query for query in SCRIPTS.values()} == SCRIPTS


def test_each_sentence_finds_its_tool(index):
    request = "Get the weather forecast for the coming days. Find an arc cosine. Then email a person. Thanks!"
    assert set(ids(index, request, 3)) == {"home/forecast", "math/acos", "home/send_mail"}


def test_a_source_narrows_the_search(index):
    assert ids(index, "log", 1, "math") == ["math/log"]
    assert {hit.tool.source for hit in index.search("log of commits", 9, "git")} == {"git"}
    assert ids(index, "log", 9, "unknown") == []


@pytest.mark.parametrize("query", ["log", "Send the weather. Show the commits.", "cosine \ud83d \0 ' OR * (", "?!"])
def test_scores_fall_from_at_most_one_and_a_limit_only_cuts_the_list(index, query):
    hits = index.search(query, 100)
    scores = [hit.score for hit in hits]
    assert scores == sorted(scores, reverse=True)
    assert all(0 < score <= 1 for score in scores)
    assert [index.search(query, limit) for limit in (1, 2, 3)] == [hits[:1], hits[:2], hits[:3]]


def test_nothing_asked_or_nothing_there_finds_nothing(index):
    assert index.search(" \n", 5) == index.search("log", 0) == []
    load(index, [])
    assert index.search("log", 5) == []


def test_a_request_after_a_huge_paste_is_still_read(index):
    assert "math/acos" in ids(index, "Lorem ipsum dolor. " * 100_000 + "What is the arc cosine?", 3)


@pytest.mark.parametrize("index", ["keywords"], indirect=True)
def test_ties_keep_their_order_however_tools_were_loaded(index):
    twins = [tool(f"{source}/ping", "Check a host.") for source in "cab"]
    for tools in twins, twins[::-1]:
        load(index, tools)
        assert ids(index, "host", 2) == ["a/ping", "b/ping"]


def test_a_lone_tool_with_an_odd_schema_is_found(index):
    endless = {"description": 7, "enum": "x", "items": None, "properties": {}}
    endless["properties"]["again"] = endless
    load(index, [tool("odd/one", "Polish shoes \ud83d " * 50_000, endless)])
    assert ids(index, "shoes") == ["odd/one"]
