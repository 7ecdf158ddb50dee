"""Checking the model's reply before it is believed."""

import json
from collections.abc import Sequence
from secrets import token_hex
from typing import Any
from uuid import uuid4

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import invalid_tool_call
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config, merge_configs

from bigtool.errors import ModelError
from bigtool.loop.conversation import calls_of


class ReplyWatcher(BaseCallbackHandler):
    """Keeps a streamed reply's raw pieces, because LangChain repairs cut-off arguments into a valid call."""

    run_inline = True
    ignore_chat_model = True  # or LangChain would render each request as text for us

    def __init__(self) -> None:
        self._chunks: list[AIMessageChunk] = []

    @property
    def config(self) -> RunnableConfig:
        return merge_configs(ensure_config(), {"callbacks": [self]})

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        if isinstance(getattr(chunk, "message", None), AIMessageChunk):
            self._chunks.append(chunk.message)

    def checked(self, reply: BaseMessage, earlier: Sequence[BaseMessage]) -> AIMessage:
        """A copy in which cut-off calls are invalid, and nothing shares an id."""
        assert isinstance(reply, AIMessage)
        reply = reply.model_copy(deep=True)
        cut_off = self._cut_off_calls(reply.response_metadata.get("finish_reason") == "length")
        for call in [call for call in reply.tool_calls if call["id"] in cut_off]:
            reply.tool_calls.remove(call)
            reply.invalid_tool_calls.append(
                invalid_tool_call(name=call["name"], id=call["id"], args=cut_off[call["id"]])
            )
        taken = set()
        for any_call in (*reply.tool_calls, *reply.invalid_tool_calls):
            if not any_call["id"] or not any_call["id"].isprintable() or any_call["id"] in taken:
                any_call["id"] = f"call_{token_hex(8)}"
            taken.add(any_call["id"])
        if any(message.id == reply.id for message in earlier):
            reply.id = str(uuid4())
        return reply

    def require_whole(self, reply: AIMessage) -> None:
        metadata = reply.response_metadata
        ended = metadata.get("finish_reason") or metadata.get("status")
        if self._chunks and metadata.get("model_provider") == "openai" and not ended:
            raise ModelError("The model's stream broke off before the reply was complete. Retry.")
        if not reply.text.strip() and not calls_of(reply):
            refusal = reply.additional_kwargs.get("refusal")
            if refusal or ended == "content_filter":
                raise ModelError(
                    f"The model refused: {refusal or 'a content filter stopped it'}. Rephrase the message."
                )
            raise ModelError("The model gave an empty reply. Retry, rephrase the message, or choose another model.")

    def _cut_off_calls(self, out_of_tokens: bool) -> dict[str | None, str]:
        pieces = [chunk for chunk in self._chunks if chunk.tool_call_chunks]
        calls = (pieces[0] + pieces[1:]).tool_call_chunks if pieces else []
        # No arguments at all is fine, unless the reply ended there for lack of tokens.
        texts = [(call["id"], call["args"] or ("" if out_of_tokens else "{}")) for call in calls]
        return {call_id: text for call_id, text in texts if not _is_json(text)}


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def unreadable_ids(reply: BaseMessage) -> set[str | None]:
    return {call["id"] for call in reply.invalid_tool_calls} if isinstance(reply, AIMessage) else set()


UNREADABLE = "The arguments were cut off or are not valid JSON, so nothing ran. Make the call again."


def not_offered(name: str, retriever_name: str) -> str:
    return f'You have no tool named "{name[:80]}", so nothing ran. Use one you have, or call {retriever_name}.'
