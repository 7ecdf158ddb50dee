"""One pending call: what it is, its arguments, and the choices."""

import streamlit as st

from bigtool import Workbench
from bigtool.catalog.tool import Arguments, Tool
from bigtool.review.calls import Call
from bigtool.review.decisions import Decision
from bigtool.ui import markup, notices, place
from bigtool.ui.card import always, choices, context, form, question
from bigtool.workbench import Thread


def show(bench: Workbench, thread: Thread, call: Call, *, follow: bool = True) -> Decision | None:
    """Returns what a decision on several calls at once makes of this one, or None if it needs its own."""
    # A click counts only for the call as it was shown: once uncertain, it is a new question.
    key = f"call-{call.number}-{call.audit_id}"

    def decide(decision: Decision) -> None:
        run = thread.decide(call.step_id, {call.id: decision}, shown=[call])
        st.session_state.setdefault("decided_here", set()).add(call.number)
        if follow:
            place.follow(thread, run)

    with st.container(border=True, key=f"card-{call.number}"):
        if call.card.form == "question":
            if answer := question.show(key, call, locked=not thread.can_decide):
                with notices.attempt():
                    decide(answer)
            return None
        offer = _show_call(bench, thread, call, key)
        if not thread.can_decide:
            markup.caption("Only the thread's owner or an approver can decide this call.")
            return None
        if chosen := choices.show(key, offer):
            with notices.attempt():
                decide(offer.checked(chosen))
        if call.status == "waiting" and thread.can_change:
            always.show(bench, key, offer, decide)
        return offer.along_with_others


def is_deniable(call: Call) -> bool:
    """Along with others. An uncertain call needs a look of its own."""
    return call.status == "waiting" and "deny" in call.card.choices


def _show_call(bench: Workbench, thread: Thread, call: Call, key: str) -> choices.Offer:
    tool_id = choices.chosen_tool_id(key, call)
    tool = bench.inbox.tool(call) if tool_id == call.tool_id else bench.catalog.tool(tool_id)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        context.show_heading(call, tool)
        form.json_switch(f"{key}-{tool_id}")
    context.show_notes(call, tool)
    locked = not thread.can_decide or "edit" not in call.card.choices
    filled = form.show(f"{key}-{tool_id}", tool.parameters if tool else {}, _args_for(tool, call), locked=locked)
    context.show_effect(tool, filled)
    return choices.Offer(call, tool, filled, thread.info.options.dry_run)


def _args_for(tool: Tool | None, call: Call) -> Arguments:
    """Another tool starts with the arguments that it shares with the proposed one."""
    if tool is None or tool.id == call.tool_id:
        return call.args
    return {name: value for name, value in call.args.items() if name in tool.parameters.get("properties", {})}
