"""Has this name so that programs written for langgraph-bigtool need only change their imports."""

import inspect
from collections.abc import Callable
from functools import wraps
from inspect import Parameter
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool

from bigtool.catalog.signatures import Signature
from bigtool.errors import SourceError


def convert_positional_only_function_to_tool(func: Callable[..., Any]) -> BaseTool | None:
    """A LangChain tool that takes by name what a function such as `math.acos` takes only by position.

    None where the function has no signature, such as `math.log`.
    """
    try:
        schema = Signature(func).schema
    except SourceError:
        return None
    is_async = inspect.iscoroutinefunction(func)
    return StructuredTool(
        name=func.__name__,
        description=inspect.getdoc(func) or func.__name__,
        args_schema=schema,
        func=None if is_async else by_keyword(func),
        coroutine=by_keyword(func) if is_async else None,
    )


def by_keyword(func: Callable[..., Any]) -> Callable[..., Any]:
    """The function, under its own name and docstring, taking every argument by name: `*args` as a list."""
    signature, original = Signature(func), inspect.signature(func)
    named = original.replace(parameters=[_named(parameter) for parameter in original.parameters.values()])

    def call(*positional: Any, **args: Any) -> Any:
        bound = signature.bind(dict(zip(named.parameters, positional, strict=False)) | args)
        return func(*bound.args, **bound.kwargs)

    async def call_async(*positional: Any, **args: Any) -> Any:
        return await call(*positional, **args)

    wrapper: Any = wraps(func)(call_async if inspect.iscoroutinefunction(func) else call)
    wrapper.__signature__ = named
    wrapper.__annotations__ = {
        name: each.annotation for name, each in named.parameters.items() if each.annotation is not each.empty
    }
    return wrapper  # type: ignore[no-any-return]


def _named(parameter: Parameter) -> Parameter:
    if parameter.kind is Parameter.VAR_POSITIONAL:
        return parameter.replace(kind=Parameter.KEYWORD_ONLY, annotation=list, default=[])
    if parameter.kind is Parameter.POSITIONAL_ONLY:
        return parameter.replace(kind=Parameter.POSITIONAL_OR_KEYWORD)
    return parameter
