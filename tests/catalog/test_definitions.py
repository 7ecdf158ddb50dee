import json

import pytest

from bigtool.catalog.sources import definitions
from bigtool.catalog.sources.base import Source
from bigtool.errors import SourceError
from bigtool.settings import SourceSettings

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
NAMED = {"name": "weather", "description": "The forecast."}
PLAIN = NAMED | {"parameters": SCHEMA}


def load(folder, text):
    (folder / "tools.json").write_bytes(text.encode())
    return definitions.load(Source("draft", SourceSettings(definitions="tools.json"), folder, {}))


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(PLAIN),
        json.dumps([{"type": "function", "function": PLAIN}], indent=2),
        json.dumps({"model": "m", "tools": [NAMED | {"input_schema": SCHEMA}]}),
        json.dumps({"jsonrpc": "2.0", "result": {"tools": [NAMED | {"inputSchema": SCHEMA}]}}),
        json.dumps({key.title(): value for key, value in PLAIN.items()}),
        f"\ufeff\r\n{json.dumps(PLAIN)}\r\n\r\n{json.dumps(PLAIN)}\r\n",
    ],
)
def test_every_form_gives_the_same_tool(tmp_path, text):
    loaded = load(tmp_path, text)
    [tool] = loaded.tools

    assert (tool.id, tool.description, tool.parameters) == ("draft/weather", "The forecast.", SCHEMA)
    assert tool.run is None
    assert "Mock" in tool.cannot_run
    assert loaded.problems == {}


def test_a_bad_entry_costs_only_itself(tmp_path):
    loaded = load(tmp_path, '{"name": "a"\n{"name": "b\u2028c"}\n{"description": "x"}\n{"name": "d", "parameters": 3}')

    assert [tool.name for tool in loaded.tools] == ["b\u2028c"]
    assert list(loaded.problems) == ["line 1", "line 3", "line 4"]


def test_namesakes_get_ids_that_do_not_depend_on_order(tmp_path):
    entries = [PLAIN, PLAIN | {"description": "Yesterday's."}]
    forwards, backwards = (
        {tool.id: tool.description for tool in load(tmp_path, json.dumps(order)).tools}
        for order in (entries, entries[::-1])
    )

    assert len(forwards) == 2
    assert forwards == backwards


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "defines no tool"),
        ('[\n{"name": "a"}\n{"name": "b"}\n]', "line 3: Not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=["empty", "no comma", "deep"],
)
def test_an_unreadable_file_names_the_cause(tmp_path, text, message):
    with pytest.raises(SourceError, match=message):
        load(tmp_path, text)
