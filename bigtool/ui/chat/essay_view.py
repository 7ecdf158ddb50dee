"""The essay writer's state: the plan, the sources, the draft and the critique, each editable before going on."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from bigtool.history.step import Step
from bigtool.ui import markup, notices, place, prose, state
from bigtool.ui.place import Place

PARTS = {"Plan": "plan", "Sources": "content", "Draft": "draft", "Critique": "critique"}
SOURCE_SEPARATOR = "\n\n---\n\n"


def show(here: Place, step: Step) -> None:
    values = step.values
    with st.container(horizontal=True, vertical_alignment="center"):
        markup.caption(f"Drafts written: {values.get('revision_number', 0)} of {values.get('max_revisions', 0)}")
        if values.get("draft"):
            essay = partial(here.thread.history.export, "essay", here.branch.id)
            st.download_button("Download", essay, "essay.md", icon=":material/download:", on_click="ignore")
    newest = "Draft" if values.get("draft") else "Sources" if values.get("content") else "Plan"
    newest = "Critique" if step.next == ("research_critique",) else newest
    *tabs, changes = st.tabs([*PARTS, "Changes"], default=newest, key=f"essay-{newest}", on_change="rerun")
    for tab, (title, key) in zip(tabs, PARTS.items(), strict=True):
        if tab.open:
            with tab:
                _show_part(here, step, title, key)
    if changes.open:
        with changes:
            _show_changes(here, step)


def _show_part(here: Place, step: Step, title: str, key: str) -> None:
    value = step.values.get(key)
    editing = here.thread.can_change and step.status != "running" and st.toggle("Edit", key=f"edit-{key}-{step.id}")
    if editing:
        _show_editor(here, step, title, key)
    elif not value:
        markup.caption("Nothing yet.")
    elif key == "content":
        sources = (source.partition("\n") for source in value)
        markup.show(
            *(markup.folded(markup.join([f"[{n}] {s[0]}"]), markup.text(s[2])) for n, s in enumerate(sources, 1))
        )
    else:
        markup.show(prose.render(value))


def _show_editor(here: Place, step: Step, title: str, key: str) -> None:
    is_list = key == "content"
    before = SOURCE_SEPARATOR.join(step.values[key]) if is_list else step.values[key]
    about = "A line with only --- separates two sources. A source's first line is its heading." if is_list else None
    typed = st.text_area(title, before, height=320, key=f"text-{key}-{step.id}", help=about)
    if st.button("Save and go on", type="primary", key=f"save-{key}"):
        value: Any = (
            [part.strip() for part in re.split(r"(?m)^\s*---\s*$", typed) if part.strip()] if is_list else typed
        )
        with notices.attempt():
            place.follow(here.thread, here.thread.edit(step.id, {key: value}, replace=True))


def _show_changes(here: Place, step: Step) -> None:
    revisions = [change for change in here.thread.history.revisions(step.id, "draft") if change.left]
    for number, change in reversed(list(enumerate(revisions, 1))):
        markup.show(state.side_by_side(f"Version {number}", f"Version {number + 1}", [replace(change, label="Draft")]))
    if not revisions:
        markup.caption("What changes between drafts shows here, once there are two.")
