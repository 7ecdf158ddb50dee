"""An open thread: its messages, its state, what waits, and the box to write in."""

from contextlib import suppress

import streamlit as st

from bigtool import BigtoolError
from bigtool.agents import essay, planner, roster
from bigtool.history.step import Step
from bigtool.history.writer import messages_in
from bigtool.ui import head, markup, notices, place, state
from bigtool.ui.chat import composer, essay_view, plan_view, transcript
from bigtool.ui.place import Place


def show(here: Place) -> None:
    thread = here.thread
    step = thread.history.head(here.branch)
    transcript.show(here, step)
    with st.container(key="state"):
        _show_state(here, step)
    with st.container(key="head"):
        head.show(here, step)
    schema = None
    with suppress(BigtoolError):  # sending then says why the graph doesn't load
        schema = here.bench.input_form(thread.info.agent)
    if not thread.can_change:
        markup.caption("You can read this thread. Only its owner can write in it.")
    elif (schema is None or step.status == "done") and (message := composer.show(thread.id, schema, _hint(step))):
        with notices.attempt():
            if step.status == "running":
                thread.stop()
            place.follow(thread, thread.send(message, branch=here.branch.id))
        if isinstance(message, str):
            markup.show(markup.muted("Not sent:"), markup.code(message))


def _hint(step: Step) -> str:
    if step.pending:
        return "Or send a message, which denies what waits"
    return "A message now stops this run" if step.status == "running" else "Message the agent"


def _show_state(here: Place, step: Step) -> None:
    name = here.agent.name if here.agent else None
    if name == essay.AGENT.name and step.id:
        essay_view.show(here, step)
    elif name == planner.AGENT.name:
        plan_view.show(here, step)
    elif name != roster.DEFAULT:
        values = {key: value for key, value in step.values.items() if key != "messages" or not step.messages}
        if values:
            markup.show(state.as_table(values))
    for inner in step.inside:
        if inner_messages := [m for m in messages_in(inner.values) if m not in step.messages]:
            markup.caption(f"Inside {' › '.join(inner.path)}")
            transcript.show_plainly(inner_messages, step)
