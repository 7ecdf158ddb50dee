"""Calls that have their decision: who or which rule made it, and what came of it."""

from markupsafe import Markup

from bigtool.review.calls import Call
from bigtool.review.decisions import PAST_TENSE
from bigtool.text import call_text, one_line
from bigtool.ui import markup


def table(calls: list[Call]) -> Markup:
    rows = [
        (
            markup.tag("code", "", one_line(call_text(call.name, call.args), 200)),
            f"{PAST_TENSE[call.decision.kind].title()}{', edited,' if call.card.edited else ''} by {_decider(call)}",
            _outcome(call),
        )
        for call in calls
        if call.decision
    ]
    return markup.table(["Call", "Decision", "Outcome"], rows) if rows else Markup()


def _decider(call: Call) -> str | None:
    return f"the rule: {call.rule}" if call.rule else call.decided_by


def _outcome(call: Call) -> str:
    if call.status == "decided":
        return "Not carried out yet"
    if call.card.form != "gate":
        return "Handed to the graph"
    if call.started_at is None:
        return "Did not run"
    if call.result is None or call.finished_at is None:
        return f"Started at {markup.when(call.started_at)}, with no result"
    took = markup.duration(call.finished_at - call.started_at)
    return f"{'Failed' if call.result.error else 'Ran'} at {markup.when(call.started_at)}, in {took}"
