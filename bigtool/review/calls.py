"""A call, from its proposal to its result."""

import json
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Literal

from langchain_core.messages import ToolMessage

from bigtool.catalog.tool import Arguments, Result, Schema, Tool
from bigtool.review.decisions import Choice, Decision, Deny, Mock, load_decision
from bigtool.review.marks import Marks, marked
from bigtool.storage.database import Row
from bigtool.text import as_text

CallStatus = Literal["waiting", "decided", "running", "uncertain", "finished"]
# "gate" is ours. The others are interrupts of a user's graph: LangChain's approval middleware in its two forms,
# agent-inbox's request (alone or in a list), and any other value.
Form = Literal["gate", "batched", "per_call", "inbox", "inbox_list", "question"]

MAY_HAVE_RUN = "The call was started earlier and never reported back, so it may have taken effect."


@dataclass(frozen=True)
class Card:
    """How a call is put to a person."""

    form: Form = "gate"
    choices: list[Choice] = field(default_factory=lambda: ["approve", "edit", "deny", "mock", "reuse"])
    description: str = ""
    parameters: Schema | None = None  # kept only for a tool that the catalog doesn't have
    alternatives: list[str] = field(default_factory=list)  # the ids of the other tools that were found
    interrupt_id: str | None = None
    answer_schema: Schema | None = None
    second_person: bool = False  # the thread's owner may not approve it
    note: str | None = None  # why a rule left it to a person, or why it is uncertain
    change: str | None = None  # how the tool changed since an allow rule was made for it, as a diff
    edited: bool = False


@dataclass(frozen=True)
class Proposal:
    id: str
    tool: Tool
    args: Arguments
    card: Card = field(default_factory=Card)


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    args: Arguments  # as proposed, or as a person changed them
    tool_id: str
    status: CallStatus
    card: Card
    request: str
    thread_id: str
    branch_id: str
    step_id: str
    turn_id: str
    number: int
    fingerprint: str
    decision: Decision | None
    decided_by: str | None
    rule: str | None
    audit_id: int | None
    result: Result | None
    created_at: float
    started_at: float | None
    finished_at: float | None
    recorded: "Call | None" = None  # on a pending call: the same call, where it has already run in this thread

    @property
    def pending(self) -> bool:
        return self.status in ("waiting", "uncertain")


def as_call(row: Row) -> Call:
    decoded: Row = {
        "args": json.loads(row["args"]),
        "card": Card(**json.loads(row["card"])),
        "decision": row["decision"] and load_decision(row["decision"]),
        "result": row["result"] and Result(**json.loads(row["result"])),
    }
    return Call(**{**row, **decoded})


def fingerprint(tool_id: str, args: Arguments) -> str:
    """The same for the same tool and arguments, whatever their order, and whether 2 is written 2.0."""
    plain = json.loads(json.dumps(args), parse_float=_whole_if_possible)
    return sha256(json.dumps([tool_id, plain], sort_keys=True).encode()).hexdigest()[:32]


def _whole_if_possible(text: str) -> Any:
    number = float(text)
    return int(number) if number.is_integer() else number


def result_message(call: Call) -> ToolMessage:
    """The one result that the model gets for a finished call."""
    result = _result_of(call)
    extras = {"structured": result.structured, "images": result.images}
    message = ToolMessage(
        result.text,
        tool_call_id=call.id,
        name=call.name,
        status="error" if result.error else "success",
        artifact=extras if result.structured is not None or result.images else None,
    )
    notes: Marks = {"tool_id": call.tool_id, "by": call.decided_by or ""}
    if call.decision:
        notes["decision"] = call.decision.kind
    if call.rule:
        notes["rule"] = call.rule
    if call.card.edited:
        notes["ran"] = {"name": call.name, "args": call.args}
    return marked(message, **notes)


def _result_of(call: Call) -> Result:
    if isinstance(call.decision, Mock):
        return Result(as_text(call.decision.result), error=call.decision.error)
    if isinstance(call.decision, Deny):
        who = "A rule" if call.rule else "The user"
        opening = f"{who} marked this call as failed. {MAY_HAVE_RUN}" if call.started_at else f"{who} denied this call."
        reason = f" Reason: {call.decision.reason}" if call.decision.reason else ""
        return Result(f"{opening} Don't repeat it.{reason}", error=True)
    return call.result or Result(MAY_HAVE_RUN if call.started_at else "This call did not run.", error=True)
