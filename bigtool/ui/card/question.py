"""The card for a graph's own interrupt(): its value, and a place for the answer."""

from typing import Any

import streamlit as st

from bigtool import Answer
from bigtool.review.calls import Call
from bigtool.text import to_json
from bigtool.ui import markup
from bigtool.ui.card import form
from bigtool.ui.typed import loose_value


def show(key: str, call: Call, *, locked: bool) -> Answer | None:
    """The answer that was sent just now."""
    value, schema = call.args["value"], call.card.answer_schema or {}
    markup.show(
        markup.row(markup.icon("help"), markup.tag("strong", "", "The graph asks")),
        markup.text(value) if isinstance(value, str) else markup.code(to_json(value, indent=2)),
    )
    button: dict[str, Any] = {"type": "primary", "icon": ":material/send:", "disabled": locked}
    if schema.get("properties"):
        filled = form.show(key, schema, {}, locked=locked)
        return Answer(filled.args) if st.button("Answer", key=f"{key}-answer", **button) else None
    with st.form(f"{key}-answer", border=False):
        typed = st.text_input("Your answer", placeholder="Text, or JSON such as true or 3", disabled=locked)
        sent = st.form_submit_button("Answer", **button)
    return Answer(typed if schema.get("type") == "string" else loose_value(typed)) if sent else None
