"""A Python file or module: its public functions, LangChain tools and toolkits."""

import copy
import inspect
import json
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, BaseToolkit, StructuredTool
from langchain_core.tools import Tool as SingleInputTool
from langchain_core.tools.base import get_all_basemodel_annotations
from langgraph.types import Command
from pydantic import BaseModel

from bigtool import background
from bigtool.catalog.aliases import alias_for
from bigtool.catalog.importing import import_file_or_module
from bigtool.catalog.injection import call_id, injected_values, is_config, is_injected
from bigtool.catalog.repair import repaired
from bigtool.catalog.signatures import PlainSchema, Signature
from bigtool.catalog.sources.base import Loaded, Source
from bigtool.catalog.tool import Arguments, Result, Schema, Tool
from bigtool.errors import SourceError
from bigtool.text import as_text, error_text

Thing = BaseTool | Callable[..., Any]


def load(source: Source) -> Loaded:
    module = import_file_or_module(source.settings.location, source.folder)
    things, problems = _things_in(module)
    tools = []
    for name, thing in things.items():
        try:
            tools.append(_as_tool(f"{source.name}/{name}", source.name, name, thing))
        except Exception as error:
            problems[name] = str(error) if isinstance(error, SourceError) else error_text(error)
    if not tools and not problems:
        raise SourceError(f"{source.settings.location} defines no public function, tool or toolkit. Add one.")
    return Loaded(tools, problems)


def as_tool(tool_id: str, source: str, thing: Thing) -> Tool:
    named = thing.func if isinstance(thing, partial) else thing
    name = thing.name if isinstance(thing, BaseTool) else getattr(named, "__name__", type(thing).__name__)
    return _as_tool(tool_id, source, name, thing)


def _as_tool(tool_id: str, source: str, name: str, thing: Thing) -> Tool:
    if isinstance(thing, BaseTool):
        description, schema, call = thing.description, _schema_of(thing), partial(_call_tool, thing)
    else:
        signature = Signature(thing)
        description, schema, call = signature.description, signature.schema, partial(_call_function, thing, signature)
    description = description or name.replace("_", " ")
    return Tool(
        tool_id, source, name, description, repaired(schema), partial(_run, call), alias=alias_for(name, tool_id)
    )


def _things_in(module: ModuleType) -> tuple[dict[str, Thing], dict[str, str]]:
    exported = getattr(module, "__all__", None)
    names = [name for name in vars(module) if not name.startswith("_")] if exported is None else exported
    functions: dict[str, Thing] = {}
    tools: dict[str, Thing] = {}
    problems = {}
    for name in names:
        try:
            value = getattr(module, name)
            if _is_function(value) and (exported is not None or _is_defined_in(module, value)):
                functions[name] = value
            for tool in _langchain_tools(value):
                if tools.setdefault(tool.name, tool) != tool:
                    problems[f"{tool.name} (in {name})"] = "Another tool in this source has that name. Rename one."
        except Exception as error:
            problems[name] = error_text(error)
    return functions | tools, problems


def _is_function(value: Any) -> bool:
    return isinstance(value, partial) or (callable(value) and inspect.isroutine(inspect.unwrap(value)))


def _is_defined_in(module: ModuleType, function: Any) -> bool:
    """A package defines what its submodules do."""
    home = getattr(function.func if isinstance(function, partial) else function, "__module__", "")
    return f"{home}.".startswith(f"{module.__name__}.")


def _langchain_tools(value: Any) -> Iterator[BaseTool]:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
    for member in members:
        if isinstance(member, BaseTool):
            yield member
        elif isinstance(member, BaseToolkit):
            yield from member.get_tools()


def _schema_of(tool: BaseTool) -> Schema:
    if isinstance(tool.args_schema, dict):
        return tool.args_schema
    if isinstance(tool, SingleInputTool) and tool.args_schema is None:
        return {"properties": tool.args, "required": list(tool.args), "additionalProperties": False}
    model: Any = tool.tool_call_schema
    schema = model.model_json_schema(schema_generator=PlainSchema) if issubclass(model, BaseModel) else model.schema()
    # Otherwise pydantic would silently drop an argument that a person saw and approved.
    takes_more = getattr(tool.args_schema, "model_config", {}).get("extra") == "allow"
    own = {key: value for key, value in schema.items() if key not in ("title", "description")}
    return own | {"additionalProperties": takes_more}


def _call_function(function: Callable[..., Any], signature: Signature, args: Arguments) -> Any:
    bound = signature.bind(args)
    return function(*bound.args, **bound.kwargs)


def _call_tool(tool: BaseTool, args: Arguments) -> Any:
    types = {} if isinstance(tool.args_schema, dict) else get_all_basemodel_annotations(tool.get_input_schema())
    # LangChain passes the config itself.
    injected = {name: kind for name, kind in types.items() if is_injected(kind) and not is_config(kind)}
    request = {name: value for name, value in args.items() if name not in injected} | injected_values(injected)
    # A whole call is answered with a message, which has a status but has lost the value's structure.
    if injected or tool.handle_tool_error or tool.handle_validation_error or request.get("type") == "tool_call":
        request = {"type": "tool_call", "id": call_id(), "name": tool.name, "args": request}
    if isinstance(tool, StructuredTool | SingleInputTool):
        return tool.invoke(request) if tool.func else tool.ainvoke(request)
    try:
        return tool.invoke(request)
    except NotImplementedError:  # how a subclass says that it is async only
        if type(tool)._arun is BaseTool._arun:
            raise
        return tool.ainvoke(request)


def _run(call: Callable[[Arguments], Any], args: Arguments) -> Result:
    try:
        value = call(copy.deepcopy(args))  # a tool may change its arguments, but not our record of them
        if inspect.isawaitable(value) or isinstance(value, AsyncIterator):
            value = background.submit("tools", _awaited(value)).result()
        return _as_result(list(value) if inspect.isgenerator(value) else value)
    except SystemExit as error:
        raise _exited(error) from error


async def _awaited(value: Any) -> Any:
    try:
        return await value if inspect.isawaitable(value) else [item async for item in value]
    except (SystemExit, KeyboardInterrupt) as error:  # either would end the loop that all tools share
        raise _exited(error) from error


def _exited(error: BaseException) -> RuntimeError:
    return RuntimeError(f"The tool tried to end the program ({error_text(error)}).")


def _as_result(value: Any) -> Result:
    if isinstance(value, Command) and isinstance(value.update, dict) and (messages := value.update.get("messages")):
        value = messages[-1] if isinstance(messages, list) else messages
    if isinstance(value, ToolMessage):
        return Result(value.text or as_text(value.content), error=value.status == "error")
    if isinstance(value, str):
        return Result(value)
    try:
        text = as_text(value)
    except (TypeError, ValueError):  # the tool has run, so its result must not be lost
        return Result(str(value))
    data = json.loads(text, parse_constant=str)
    if isinstance(data, str):  # such as a date or a path
        return Result(data)
    return Result(text, structured=data if isinstance(data, dict | list) else None)
