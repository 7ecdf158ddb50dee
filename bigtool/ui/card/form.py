"""Arguments in a form made from their schema, or as JSON. What is typed survives reruns and a change of view."""

from dataclasses import dataclass
from typing import Any

import streamlit as st

from bigtool import InvalidInput
from bigtool.catalog.schemas import argument_problems
from bigtool.catalog.tool import Arguments, Schema
from bigtool.text import one_line, to_json
from bigtool.ui import markup
from bigtool.ui.card.fields import LONGEST_LINE, MISSING, Field, fields_of, read_fields
from bigtool.ui.typed import loose_text, parse_object

OPTIONAL_SHOWN = 3  # more fields than this that are neither required nor given are folded away
MOST_OPTIONAL = 80


@dataclass(frozen=True)
class Filled:
    args: Arguments
    problems: dict[str, str]


@dataclass(frozen=True)
class _Draft:
    """What the widgets started from."""

    args: Arguments
    as_json: bool = False
    version: int = 0


def show(key: str, schema: Schema, args: Arguments, *, locked: bool = False, folding: bool = True) -> Filled:
    draft: _Draft = st.session_state.setdefault(f"{key}-draft", _Draft(args))
    typed, unreadable = _read(f"{key}-{draft.version}", schema, draft)
    if bool(st.session_state.get(f"{key}-json")) != draft.as_json and not (draft.as_json and unreadable):
        draft = st.session_state[f"{key}-draft"] = _Draft(typed, not draft.as_json, draft.version + 1)
        unreadable = {}
    problems = unreadable or argument_problems(schema, typed)
    fields = fields_of(schema, draft.args)
    if draft.as_json:
        text = to_json(draft.args, indent=2)
        _text_area("Arguments as JSON", text, key=f"{key}-{draft.version}", disabled=locked)
    else:
        _show_fields(f"{key}-{draft.version}", fields, problems, locked, folding)
    marked = set() if draft.as_json else {field.name for field in fields}
    _show_problems({place: problem for place, problem in problems.items() if _field_of(place, marked) is None})
    return Filled(typed, problems)


def json_switch(key: str) -> None:
    st.toggle("JSON", key=f"{key}-json", persist_state="session")


def _read(key: str, schema: Schema, draft: _Draft) -> tuple[Arguments, dict[str, str]]:
    """From the session's state, since the problems are shown beside the fields and so are needed before them."""
    if draft.as_json:
        try:
            return parse_object(st.session_state[key]) if key in st.session_state else draft.args, {}
        except InvalidInput as error:
            return draft.args, {"": str(error)}
    fields = fields_of(schema, draft.args)
    return read_fields(fields, {f.name: st.session_state.get(f"{key}-{f.name}", f.text) or "" for f in fields})


def _show_fields(key: str, fields: list[Field], problems: dict[str, str], locked: bool, folding: bool) -> None:
    optional = [field for field in fields if not field.required and field.value is MISSING]
    folded = optional if folding and len(optional) > OPTIONAL_SHOWN else []
    names, folded_names = {field.name for field in fields}, {field.name for field in folded}

    def show_each(some: list[Field]) -> None:
        with st.container(horizontal=True):
            for field in some:
                its_own = {place: text for place, text in problems.items() if _field_of(place, names) == field.name}
                _show_field(f"{key}-{field.name}", field, its_own, locked)

    if not fields:
        markup.caption("No arguments.")
    show_each([field for field in fields if field.name not in folded_names])
    if folded:
        with st.expander(markup.counted(len(folded), "optional argument"), type="compact"):
            show_each(folded[:MOST_OPTIONAL])
            if len(folded) > MOST_OPTIONAL:
                markup.caption("Give the others in the JSON view.")


def _show_field(key: str, field: Field, problems: dict[str, str], locked: bool) -> None:
    label = markup.literal(field.name)
    about = markup.literal(one_line(field.description, 400)) or None
    kind = "a list, such as a, b" if field.is_list else field.kind
    hint = kind if field.default is None else f"default: {one_line(loose_text(field.default), 40)}"
    hint = "null" if field.value is None else hint if field.required else f"optional · {hint}"
    shared: dict[str, Any] = {"key": key, "help": about, "disabled": locked, "placeholder": hint}
    is_long = "\n" in field.text or "\r" in field.text or len(field.text) > LONGEST_LINE or "object" in field.types
    is_short = bool(field.options) or (set(field.types) <= {"number", "integer", "null"} and bool(field.types))
    with st.container(gap="xxsmall", key=f"{'short' if is_short and not is_long else 'long'}-field-{key}"):
        if field.options:
            index = field.choices.index(field.text) if field.text else None
            st.selectbox(label, field.choices, index, persist_state="session", **shared)
        elif is_long:
            _text_area(label, field.text, **shared)
        else:
            # Its "is required" goes while the person types, not under their click on Approve.
            is_lacking = field.required and field.value is MISSING
            st.text_input(label, field.text, persist_state="session", live=is_lacking, **shared)
        _show_problems(problems)


def _text_area(label: str, text: str, **options: Any) -> None:
    st.text_area(label, text, height=300 if text.count("\n") > 12 else "content", persist_state="session", **options)


def _show_problems(problems: dict[str, str]) -> None:
    if problems:
        lines = (f"{place} {problem}".strip() for place, problem in problems.items())
        markup.show(*(markup.tag("div", "problem", markup.icon("error"), line) for line in lines))


def _field_of(place: str, names: set[str]) -> str | None:
    return next((name for name in names if place == name or place.startswith((f"{name}.", f"{name}["))), None)
