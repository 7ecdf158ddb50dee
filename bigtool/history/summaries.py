"""A step in plain words."""

from dataclasses import dataclass

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from bigtool.review.marks import marks
from bigtool.storage.steps import Kind
from bigtool.text import call_text, one_line

WIDTH = 110

_RESULT_VERBS = {"mock": "was mocked:", "reuse": "reused", "deny": "was denied:"}


@dataclass(frozen=True)
class Label:
    kind: Kind
    node: str | None
    summary: str


def describe(nodes: list[str], added: list[BaseMessage], changed: list[str]) -> Label:
    node = ", ".join(nodes) or None
    if node is None:
        return Label("bookkeeping", None, "Started")
    if added:
        kind = _kind(added[-1])
        shown = [message for message in added if message.type == added[-1].type]
        return Label(kind, node, one_line("; ".join(map(message_summary, shown)), WIDTH))
    if changed:
        return Label("node", node, one_line(f"{node} changed {', '.join(sorted(changed))}", WIDTH))
    return Label("bookkeeping", node, one_line(f"{node} changed nothing", WIDTH))


def message_summary(message: BaseMessage) -> str:
    text = one_line(message.text, WIDTH)
    if isinstance(message, HumanMessage):
        return f"You: {text}"
    if isinstance(message, AIMessage) and message.tool_calls:
        return "Wants " + ", ".join(call_text(call["name"], call["args"]) for call in message.tool_calls)
    if isinstance(message, AIMessage) and message.invalid_tool_calls:
        return "Made a call that can't be read"
    if isinstance(message, ToolMessage):
        if search := marks(message).get("search"):
            return f"Searched for “{search['query']}”"
        verb = _RESULT_VERBS.get(marks(message).get("decision", ""))
        return f"{message.name or 'The tool'} {verb or ('failed:' if message.status == 'error' else 'returned')} {text}"
    return f"Answer: {text}"


def _kind(message: BaseMessage) -> Kind:
    if isinstance(message, ToolMessage):
        return "search" if "search" in marks(message) else "tools"
    return "input" if isinstance(message, HumanMessage) else "model"
