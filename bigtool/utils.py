"""Has this name so that programs written for langgraph-bigtool need only change their imports."""

import inspect
from collections.abc import Callable
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool

from bigtool.catalog.signatures import Signature
from bigtool.errors import SourceError


def convert_positional_only_function_to_tool(func: Callable[..., Any]) -> BaseTool | None:
    """A LangChain tool that takes by name what a function such as `math.acos` takes only by position.

    None where the function has no signature, such as `math.log`.
    """
    try:
        signature = Signature(func)
    except SourceError:
        return None

    def call(**args: Any) -> Any:
        bound = signature.bind(args)
        return func(*bound.args, **bound.kwargs)

    async def call_async(**args: Any) -> Any:
        return await call(**args)

    is_async = inspect.iscoroutinefunction(func)
    return StructuredTool(
        name=func.__name__,
        description=inspect.getdoc(func) or func.__name__,
        args_schema=signature.schema,
        func=None if is_async else call,
        coroutine=call_async if is_async else None,
    )
