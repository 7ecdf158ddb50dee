"""The default retriever, which searches the LangGraph Store."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, get_args

from langchain_core.tools import BaseTool
from langchain_core.tools.base import get_all_basemodel_annotations
from langgraph.prebuilt import InjectedStore
from langgraph.store.base import BaseStore

ToolId = str


def get_default_retrieval_tool(
    namespace_prefix: tuple[str, ...], *, limit: int = 2, filter: dict[str, Any] | None = None
) -> tuple[Callable[..., list[ToolId]], Callable[..., Awaitable[list[ToolId]]]]:
    """A retriever over the Store, whose keys are tool ids, and its async twin."""

    def retrieve_tools(query: str, *, store: Annotated[BaseStore, InjectedStore]) -> list[ToolId]:
        """Search for tools that can do what the query describes."""
        return [item.key for item in store.search(namespace_prefix, query=query, limit=limit, filter=filter)]

    async def aretrieve_tools(query: str, *, store: Annotated[BaseStore, InjectedStore]) -> list[ToolId]:
        """Search for tools that can do what the query describes."""
        return [item.key for item in await store.asearch(namespace_prefix, query=query, limit=limit, filter=filter)]

    return retrieve_tools, aretrieve_tools


retrieve_tools, aretrieve_tools = get_default_retrieval_tool(("tools",))


def get_store_arg(tool: BaseTool) -> str | None:
    """The name of the tool's parameter that is marked InjectedStore, if it has one."""
    annotations = get_all_basemodel_annotations(tool.get_input_schema())
    return next((name for name, annotation in annotations.items() if _marks_store(annotation)), None)


def _marks_store(part: Any) -> bool:
    return part is InjectedStore or isinstance(part, InjectedStore) or any(map(_marks_store, get_args(part)))
