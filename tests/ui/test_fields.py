import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from bigtool import InvalidInput
from bigtool.ui.card.fields import fields_of, read_fields
from bigtool.ui.typed import loose_text, loose_value, parse_json, parse_object

SCALARS = some.none() | some.booleans() | some.integers() | some.floats(allow_nan=False, allow_infinity=False)
VALUES = some.recursive(
    SCALARS | some.text() | SCALARS.map(json.dumps),
    lambda inner: some.lists(inner, max_size=3) | some.dictionaries(some.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)
TEXT, NULLABLE_TEXT = {"type": "string"}, {"anyOf": [{"type": "string"}, {"type": "null"}]}
PARTS = [{}, True, TEXT, NULLABLE_TEXT, {"enum": ["1", 1, None]}]
PARTS += [{"type": kind} for kind in ("integer", "number", "boolean", "array", "object")]
quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def read(part, typed, **args):
    return read_fields(fields_of({"properties": {"x": part}}, args), {"x": typed})


@quick
@given(some.sampled_from(PARTS), VALUES)
def test_a_field_that_is_left_alone_keeps_its_value_while_another_is_edited(part, value):
    fields = fields_of({"properties": {"x": part, "n": {"type": "integer"}}}, {"x": value, "n": 1, "unnamed": value})
    args, unreadable = read_fields(fields, {field.name: field.text for field in fields} | {"n": "2"})
    assert (json.dumps(args), unreadable) == (json.dumps({"x": value, "n": 2, "unnamed": value}), {})


@pytest.mark.parametrize(
    ("part", "typed", "value"),
    [
        (TEXT, "007", "007"),
        (TEXT, " true ", " true "),
        (NULLABLE_TEXT, "[1", "[1"),
        ({"type": "integer"}, f" {2**70} ", 2**70),
        ({"type": "integer"}, "three", "three"),  # the schema's check then marks it
        ({"type": "number"}, "1.0", 1.0),
        ({"type": "boolean"}, "false", False),
        ({"type": "array"}, "a, 2", ["a", 2]),
        ({"type": "array", "items": TEXT}, "10115, 75001", ["10115", "75001"]),
        ({"type": "array"}, "[[1], null]", [[1], None]),
        ({"enum": ["1", 1]}, '"1"', "1"),
        ({"enum": ["[all]", "none"]}, "[all]", "[all]"),
        ({"enum": [" padded", "none"]}, " padded", " padded"),
    ],
)
def test_what_is_typed_is_read_by_the_fields_type(part, typed, value):
    assert json.dumps(read(part, typed)) == json.dumps([{"x": value}, {}])


def test_an_emptied_field_is_left_out_unless_it_is_text():
    assert read({"type": "integer"}, " ", x=1) == ({}, {})
    assert read(TEXT, "", x="a") == ({"x": ""}, {})


def test_broken_json_is_reported_for_its_field():
    assert "line 1, column 7" in read({"type": "object"}, '{"a": }')[1]["x"]


def test_choices_come_from_definitions_and_keep_a_value_that_is_not_among_them():
    schema = {
        "properties": {"size": {"anyOf": [{"$ref": "#/$defs/Size"}, {"type": "null"}]}},
        "$defs": {"Size": {"type": "string", "enum": ["S", "L"]}},
    }
    assert fields_of(schema, {"size": "XL"})[0].choices == ["S", "L", "null", "XL"]


@quick
@given(VALUES)
def test_any_value_survives_a_box_of_one_line(value):
    assert "\n" not in loose_text(value)
    assert json.dumps(loose_value(loose_text(value))) == json.dumps(value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("NaN", "no NaN"), ("1e999", "too large"), ("[" * 200_000, "too deeply"), ("{'a': 1}", "line 1, column 2")],
    ids=["nan", "overflow", "nesting", "quotes"],
)
def test_what_is_not_json_is_refused_with_the_cause(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_json(text)


def test_an_object_may_be_pasted_from_a_windows_file():
    assert parse_object('\ufeff{\r\n"a": 1\r\n}\r\n') == {"a": 1}
    with pytest.raises(InvalidInput, match="JSON object"):
        parse_object("[1]")
