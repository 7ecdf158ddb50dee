"""What the model is sent. The record keeps everything; only the request is trimmed."""

import re
from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from bigtool.loop.conversation import calls_of, exchanges, repaired, this_turn
from bigtool.review.marks import marks
from bigtool.settings import Limits
from bigtool.text import call_text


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
    if isinstance(message, AIMessage) and (calls := calls_of(message)):
        # Providers refuse a history that holds a bad name or broken arguments, even the model's own.
        safe = [{**call, "name": re.sub(r"[^A-Za-z0-9_-]", "_", call["name"])[:64] or "unnamed"} for call in calls]
        extras = {key: value for key, value in message.additional_kwargs.items() if key != "tool_calls"}
        return message.model_copy(update={"tool_calls": safe, "invalid_tool_calls": [], "additional_kwargs": extras})
    if isinstance(message, ToolMessage):
        text = message.text[:result_chars]
        if len(message.text) > result_chars:
            text += f"\n[{len(message.text) - result_chars:,} more characters are left out]"
        if ran := marks(message).get("ran"):
            text = f"The user edited this call to {call_text(ran['name'], ran['args'])[:result_chars]}. Result: {text}"
        return message.model_copy(update={"content": text, "artifact": None})
    return message
