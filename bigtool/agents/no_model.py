"""Stands where the model would, when there is none: it proposes the best match and reports the result."""

import re
from collections.abc import Callable, Sequence
from secrets import token_hex
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from bigtool.catalog.search.words import terms
from bigtool.catalog.tool import Arguments, Schema, Tool
from bigtool.loop.request import edit_note
from bigtool.review.marks import marked, marks

PROPOSAL = "No language model is involved: this is the tool that best matches your words."

_QUOTED = re.compile(r'"([^"]*)"|“([^”]*)”|(?<!\w)\'([^\']*)\'(?!\w)')
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d{1,2})?(?!\w)")


class NoModel(BaseChatModel):
    search: Callable[[str], list[str]]
    find_tool: Callable[[str], Tool | None]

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
        tool = self._choose(last.text, messages)
        if tool is None:
            return AIMessage("No tool matches that. Try other words, or look in the Catalog.")
        call = ToolCall(name=tool.alias, args=prefill(tool.parameters, last.text), id=f"call_{token_hex(8)}")
        return AIMessage(PROPOSAL, tool_calls=[call])

    def _choose(self, text: str, messages: list[BaseMessage]) -> Tool | None:
        """A message that gives values but names no task is a follow-up, for the tool that was called last."""
        best = next(filter(None, map(self.find_tool, self.search(text))), None)
        called = [marks(message)["tool_id"] for message in messages if "tool_id" in marks(message)]
        previous = self.find_tool(called[-1]) if called else None
        names_a_task = best and any(term.isalpha() for term in terms(_NUMBER.sub(" ", _QUOTED.sub(" ", text))))
        return previous if previous and not names_a_task and prefill(previous.parameters, text) else best


def _report(result: ToolMessage) -> str:
    decision = marks(result).get("decision")
    if decision == "deny":
        return f"The call to {result.name} was denied."
    text = result.text.removeprefix(edit_note(result))
    mocked = " (mocked)" if decision == "mock" else ""
    return f"{result.name} {'failed' if result.status == 'error' else 'returned'}{mocked}: {text}"


def prefill(schema: Schema, text: str) -> Arguments:
    """The arguments that the text makes obvious, in the order of the schema. The card asks for the rest."""
    quoted = ["".join(groups) for groups in _QUOTED.findall(text)]
    numbers = [_number(found) for found in _NUMBER.findall(_QUOTED.sub(" ", text))]
    required = schema.get("required", [])
    fields = sorted(schema.get("properties", {}).items(), key=lambda field: field[0] not in required)
    args: Arguments = {}
    for name, field in fields:
        kind, options = _type_of(field), _options(field, schema)
        named = [option for option in options if _mentions(text, option)]
        if len(named) == 1:
            args[name] = named[0]
        elif kind == "array" and numbers and _type_of(field.get("items")) in ("number", "integer"):
            args[name], numbers = numbers, []
        elif numbers and (kind == "number" or (kind == "integer" and isinstance(numbers[0], int))):
            args[name] = numbers.pop(0)
        elif kind == "string" and quoted and not options:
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


def _options(field: Any, schema: Schema) -> list[str]:
    """A field's enum values, which may stand in a definition, or beside null."""
    parts = [field, *field.get("anyOf", [])] if isinstance(field, dict) else []
    parts = [part for part in parts if isinstance(part, dict)]
    parts += [schema.get("$defs", {}).get(part["$ref"].rpartition("/")[2], {}) for part in parts if "$ref" in part]
    return [option for part in parts for option in part.get("enum", []) if isinstance(option, str) and option]


def _mentions(text: str, option: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(option)}(?!\w)", text, re.IGNORECASE) is not None


def _number(text: str) -> int | float:
    plain = text.replace(",", "")
    return int(plain) if plain.lstrip("-").isdigit() else float(plain)
