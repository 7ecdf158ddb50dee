"""Stands where the model would, when there is none: it proposes the best match and reports the result."""

import re
from collections.abc import Callable, Sequence
from secrets import token_hex
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from bigtool.catalog.tool import Arguments, Schema, Tool
from bigtool.review.marks import marked, marks

_QUOTED = re.compile(r'"([^"]*)"|“([^”]*)”|(?<!\w)\'([^\']*)\'(?!\w)')
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d{1,2})?(?!\w)")


class NoModel(BaseChatModel):
    best_tool: Callable[[str], Tool | None]

    @property
    def _llm_type(self) -> str:
        return "none"

    def bind_tools(self, tools: Sequence[Any], **_: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=marked(self._reply(messages), draft=True))])

    def _reply(self, messages: list[BaseMessage]) -> AIMessage:
        last = messages[-1]
        if isinstance(last, ToolMessage):
            return AIMessage(_report(last))
        tool = self.best_tool(last.text)
        if tool is None:
            return AIMessage("No tool matches that. Try other words, or look in the Catalog.")
        call = ToolCall(name=tool.alias, args=prefill(tool.parameters, last.text), id=f"call_{token_hex(8)}")
        return AIMessage("", tool_calls=[call])


def _report(result: ToolMessage) -> str:
    decision = marks(result).get("decision")
    if decision == "deny":
        return f"The call to {result.name} was denied."
    if marks(result).get("ran"):
        return result.text  # it already says what ran, and what came of it
    mocked = " (mocked)" if decision == "mock" else ""
    return f"{result.name} {'failed' if result.status == 'error' else 'returned'}{mocked}: {result.text}"


def prefill(schema: Schema, text: str) -> Arguments:
    """The arguments that the text makes obvious, in the order of the schema. The card asks for the rest."""
    quoted = ["".join(groups) for groups in _QUOTED.findall(text)]
    numbers = [_number(found) for found in _NUMBER.findall(_QUOTED.sub(" ", text))]
    required = schema.get("required", [])
    fields = sorted(schema.get("properties", {}).items(), key=lambda field: field[0] not in required)
    args: Arguments = {}
    for name, field in fields:
        kind = _type_of(field)
        named = [option for option in field.get("enum", []) if _mentions(text, option)] if kind else []
        if len(named) == 1:
            args[name] = named[0]
        elif kind == "array" and numbers and _type_of(field.get("items")) in ("number", "integer"):
            args[name], numbers = numbers, []
        elif numbers and (kind == "number" or (kind == "integer" and isinstance(numbers[0], int))):
            args[name] = numbers.pop(0)
        elif kind == "string" and quoted and "enum" not in field:
            args[name] = quoted.pop(0)
        elif kind == "string" and name == "query":
            args[name] = text
    return args


def _type_of(field: Any) -> str | None:
    """The first type that isn't null; "any" where none is given; None for what isn't a schema object."""
    if not isinstance(field, dict):
        return None
    declared = field.get("type") or [
        option.get("type") for option in field.get("anyOf", []) if isinstance(option, dict)
    ]
    kinds = [declared] if isinstance(declared, str) else declared
    return "number" if "number" in kinds else next((kind for kind in kinds if kind not in ("null", None)), "any")


def _mentions(text: str, option: Any) -> bool:
    return isinstance(option, str) and re.search(rf"(?<!\w){re.escape(option)}(?!\w)", text, re.IGNORECASE) is not None


def _number(text: str) -> int | float:
    plain = text.replace(",", "")
    return int(plain) if plain.lstrip("-").isdigit() else float(plain)
