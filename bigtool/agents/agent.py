"""What a thread needs to know about the graph that it runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage
from langgraph.graph.state import CompiledStateGraph

from bigtool.catalog.catalog import Catalog
from bigtool.errors import ModelError
from bigtool.settings import Limits

Graph = CompiledStateGraph[Any, Any, Any, Any]

NEEDS_MODEL = "This agent needs a language model. Connect one in Settings, or set OPENAI_API_KEY or OPENAI_BASE_URL."


@dataclass(frozen=True)
class Parts:
    """What a shipped graph is built from."""

    model: BaseChatModel | None
    system_prompt: str
    catalog: Catalog
    limits: Limits
    only_tools: list[str] | None

    def required_model(self) -> BaseChatModel:
        if self.model is None:
            raise ModelError(NEEDS_MODEL)
        return self.model


def default_context(graph: Graph) -> Any:
    """The runtime context with its defaults, or None where the graph has none or some field lacks one."""
    try:
        return graph.context_schema() if graph.context_schema else None
    except (TypeError, ValueError):
        return None


def as_message(text: str) -> dict[str, Any]:
    return {"messages": [HumanMessage(text)]}


@dataclass(frozen=True)
class Agent:
    name: str
    title: str
    description: str
    build: Callable[[Parts], Graph] = field(repr=False)
    start: Callable[[str], dict[str, Any]] = field(default=as_message, repr=False)  # the input for a typed message
    shipped: bool = True  # so it acts only through the gate, and any of its steps is safe to repeat
    needs_model: bool = False
    pause_after: tuple[str, ...] = ()
