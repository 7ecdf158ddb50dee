"""What the model is sent. The record keeps everything; only the request is trimmed."""

import re
from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from bigtool.loop.conversation import calls_of, exchanges, repaired, this_turn
from bigtool.review.marks import marks
from bigtool.settings import Limits
from bigtool.text import call_text

EDIT_CHARS = 4_000

_SAFE_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def request_messages(messages: Sequence[BaseMessage], system_prompt: str | None, limits: Limits) -> list[BaseMessage]:
    kept: list[BaseMessage] = []
    room = limits.history_chars
    for exchange in exchanges(messages):
        readable = [_for_model(message, limits.result_chars) for message in exchange]
        room -= sum(len(message.text) + len(str(calls_of(message))) for message in readable)
        if room < 0 and kept:
            kept = _from_a_user_message(kept, messages)
            break
        kept[:0] = readable
    prompt = [SystemMessage(system_prompt)] if system_prompt else []
    return [*prompt, *repaired(kept)[0]]


def _from_a_user_message(kept: list[BaseMessage], everything: Sequence[BaseMessage]) -> list[BaseMessage]:
    for index, message in enumerate(kept):
        if isinstance(message, HumanMessage):
            return kept[index:]
    return [this_turn(everything)[0], *kept]


def _for_model(message: BaseMessage, result_chars: int) -> BaseMessage:
    if not isinstance(message, ToolMessage):
        return with_safe_calls(message)
    whole = message.text
    text = whole[:result_chars]
    if len(whole) > result_chars:
        text += f"\n[{len(whole) - result_chars:,} more characters are left out]"
    text = edit_note(message) + text
    unchanged = text == message.content and message.artifact is None
    return message if unchanged else message.model_copy(update={"content": text, "artifact": None})


def edit_note(result: ToolMessage) -> str:
    """What goes before the result of a call that a person changed."""
    ran = marks(result).get("ran")
    return f"The user edited this call to {call_text(ran['name'], ran['args'])[:EDIT_CHARS]}. Result: " if ran else ""


def with_safe_calls(reply: BaseMessage) -> BaseMessage:
    """Providers refuse a history that holds a bad name or broken arguments, even the model's own."""
    if not isinstance(reply, AIMessage):
        return reply
    broken = reply.invalid_tool_calls or "tool_calls" in reply.additional_kwargs
    if not broken and all(_SAFE_NAME.fullmatch(call["name"]) for call in reply.tool_calls):
        return reply
    safe = [{**call, "name": "_".join(_SAFE_NAME.findall(call["name"]))[:64] or "unnamed"} for call in calls_of(reply)]
    extras = {key: value for key, value in reply.additional_kwargs.items() if key != "tool_calls"}
    return reply.model_copy(update={"tool_calls": safe, "invalid_tool_calls": [], "additional_kwargs": extras})
