"""A chat model that says what a test tells it to, and is as strict about its requests as a provider."""

import itertools
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool

_ids = itertools.count(1)


def call(name, /, **args):
    return {"name": name, "args": args, "id": f"call_{next(_ids)}"}


def calls(*tool_calls):
    return AIMessage("", tool_calls=list(tool_calls))


def assert_valid(messages):
    """Each call is followed by exactly one result, and each result follows its call."""
    waiting = []
    for message in messages:
        if isinstance(message, ToolMessage):
            assert message.tool_call_id in waiting, f"a result answers no call: {message!r}"
            waiting.remove(message.tool_call_id)
        else:
            assert not waiting, f"calls have no result: {waiting}"
            waiting = [made["id"] for made in getattr(message, "tool_calls", [])]
    assert not waiting, f"calls have no result: {waiting}"


class Scripted(BaseChatModel):
    """Replies come from `script` in order, then from `otherwise`.

    A reply is a message, text, an exception to raise, or a function of the request that gives one of those.
    """

    script: list[Any] = []
    otherwise: Any = staticmethod(lambda messages: f"Answer: {messages[-1].text}")
    requests: list[Any] = []
    offered: list[list[str]] = []

    def __init__(self, *script, **fields):
        super().__init__(script=list(script), **fields)

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self.bind(tools=[convert_to_openai_tool(tool)["function"]["name"] for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, tools=(), **_):
        self.requests.append(messages)
        self.offered.append(list(tools))
        assert_valid(messages)
        reply = self.script.pop(0) if self.script else self.otherwise
        reply = reply(messages) if callable(reply) else reply
        if isinstance(reply, Exception):
            raise reply
        message = AIMessage(reply) if isinstance(reply, str) else reply
        return ChatResult(generations=[ChatGeneration(message=message)])
