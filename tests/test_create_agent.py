"""create_agent without the gate: a program written for langgraph-bigtool runs on it."""

import asyncio
import inspect
import math
import types
from typing import Annotated, Literal

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, InjectedStore
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from bigtool import ConfigError, create_agent
from bigtool.graph import State
from bigtool.tools import aretrieve_tools, get_store_arg, retrieve_tools
from bigtool.utils import convert_positional_only_function_to_tool
from tests.support.scripted import Scripted, call, calls

BUILT_IN = [thing for thing in vars(math).values() if isinstance(thing, types.BuiltinFunctionType)]
MATH = {f"id-{made.name}": made for made in map(convert_positional_only_function_to_tool, BUILT_IN) if made}
ASK = {"messages": "Use available tools to calculate arc cosine of 0.5."}


@pytest.fixture(params=["sync", "async"])
def run(request):
    if request.param == "sync":
        return lambda agent: agent.invoke(ASK)
    return lambda agent: asyncio.run(agent.ainvoke(ASK))


def store_of(names, namespace=("tools",)):
    """Only an exact text is near itself, so a tool is found by its name."""
    store = InMemoryStore(index={"embed": DeterministicFakeEmbedding(size=32), "dims": 32, "fields": ["description"]})
    for name in names:
        store.put(namespace, f"id-{name}", {"description": name, "inverse": name.startswith("a")})
    return store


def everything_in(registry):
    def retrieve_tools(query: str) -> list[str]:
        """Find tools."""
        return list(registry)

    return retrieve_tools


def search(query="acos"):
    return calls(call("retrieve_tools", query=query))


@pytest.mark.parametrize(
    "registry",
    [MATH, {key: made.func for key, made in MATH.items()}, {"id-acos": math.acos, "id-cos": math.cos}],
    ids=["tools", "their functions", "positional-only functions"],
)
def test_the_model_searches_the_store_and_calls_what_it_found(run, registry):
    model = Scripted(search(), calls(call("acos", x=0.5)))
    builder = create_agent(model, registry)
    result = run(builder.compile(store=store_of(key.removeprefix("id-") for key in registry)))

    assert isinstance(builder, StateGraph)
    assert set(result) == {"messages", "selected_tool_ids"}
    assert (len(result["selected_tool_ids"]), result["selected_tool_ids"][0]) == (2, "id-acos")
    assert [message.type for message in result["messages"]] == ["human", "ai", "tool", "ai", "tool", "ai"]
    assert result["messages"][2].text.startswith("Available tools: ['acos', ")
    assert float(result["messages"][4].text) == math.acos(0.5)
    assert (model.offered[0], model.offered[1][:2]) == (["retrieve_tools"], ["retrieve_tools", "acos"])


def test_a_converted_function_keeps_its_name_and_docstring():
    function = MATH["id-acos"].func
    assert (function.__name__, inspect.getdoc(function), function(1)) == ("acos", inspect.getdoc(math.acos), 0)


def test_limit_filter_namespace_and_prompt(run):
    model = Scripted(search("sin"))
    options = {"limit": 3, "filter": {"inverse": True}, "namespace_prefix": ("mine",), "system_prompt": "Be brief."}
    store = store_of(["sin", "cos", "asin", "acos", "atan"], ("mine", "math"))
    result = run(create_agent(model, MATH, **options).compile(store=store))
    assert sorted(result["selected_tool_ids"]) == ["id-acos", "id-asin", "id-atan"]
    assert (model.requests[0][0].text, result["messages"][0].type) == ("Be brief.", "human")


def test_found_ids_are_appended_without_duplicates(run):
    model = Scripted(calls(*search().tool_calls, *search("cos").tool_calls), search())
    result = run(create_agent(model, MATH, limit=1).compile(store=store_of(["acos", "cos"])))
    assert result["selected_tool_ids"] == ["id-acos", "id-cos"]
    assert model.offered[-1] == ["retrieve_tools", "acos", "cos"]
    assert set(State.__annotations__) - set(MessagesState.__annotations__) == {"selected_tool_ids"}


def test_a_custom_retriever_has_its_own_name_categories_and_the_store(run):
    def by_kind(kind: Literal["inverse", "plain"], *, store: Annotated[BaseStore, InjectedStore]) -> list[str]:
        """Find tools of a kind."""
        return [item.key for item in store.search(("tools",), filter={"inverse": kind == "inverse"})]

    model = Scripted(calls(call("by_kind", kind="odd")), calls(call("by_kind", kind="plain")))
    result = run(create_agent(model, MATH, retrieve_tools_function=by_kind).compile(store=store_of(["acos", "cos"])))
    assert "must be one of" in result["messages"][2].text
    assert model.offered[-1] == ["by_kind", "cos"]


def test_each_retriever_serves_its_kind_of_run_and_its_exceptions_reach_the_caller():
    def find(query: str) -> list[str]:
        """Find tools."""
        raise KeyError("sync")

    async def afind(query: str) -> list[str]:
        """Find tools."""
        raise LookupError("async")

    def agent(name, **retrievers):
        return create_agent(Scripted(otherwise=lambda _: calls(call(name, query="x"))), MATH, **retrievers).compile()

    both = agent("find", retrieve_tools_function=find, retrieve_tools_coroutine=afind)
    only_async = agent("afind", retrieve_tools_coroutine=afind)
    with pytest.raises(KeyError, match="sync"):
        both.invoke(ASK)
    for graph in (both, only_async):
        with pytest.raises(LookupError, match="async"):
            asyncio.run(graph.ainvoke(ASK))
    with pytest.raises(TypeError, match="ainvoke"):
        only_async.invoke(ASK)


def test_the_default_retrievers_stand_alone():
    store = store_of(["acos", "cos", "sin"])
    assert retrieve_tools("sin", store=store)[0] == asyncio.run(aretrieve_tools("sin", store=store))[0] == "id-sin"

    def optional(query: str, memory: Annotated[BaseStore, InjectedStore()] | None = None):
        """Find tools."""

    found = [get_store_arg(StructuredTool.from_function(function)) for function in (retrieve_tools, optional)]
    assert (found, get_store_arg(MATH["id-acos"])) == (["store", "memory"], None)
    with pytest.raises(ConfigError, match=r"compile\(store="):
        create_agent(Scripted(search()), MATH).compile().invoke(ASK)


def test_calls_that_cannot_run_are_answered_briefly_beside_those_that_can(run):
    unreadable = {"name": "acos", "args": '{"x": 0', "id": "cut", "error": None}
    made = [call("nonesuch"), call("sin", x=1), call("acos"), call("acos", x=2), call("acos", x=1)]
    model = Scripted(
        search(), AIMessage("", tool_calls=made + search("cos").tool_calls, invalid_tool_calls=[unreadable])
    )
    result = run(create_agent(model, MATH, limit=1).compile(store=store_of(["acos", "cos"])))

    results = {message.tool_call_id: message for message in result["messages"] if isinstance(message, ToolMessage)}
    assert [results[one["id"]].status for one in [unreadable, *made]] == ["error"] * 5 + ["success"]
    assert "factorial" not in results[made[0]["id"]].text
    assert result["selected_tool_ids"] == ["id-acos", "id-cos"]


def test_tools_may_be_async_or_take_the_state():
    @tool
    def count(state: Annotated[dict, InjectedState]) -> int:
        """Count the messages."""
        return len(state["messages"])

    async def double(number: int) -> int:
        return 2 * number

    registry = {"a": count, "b": double}
    model = Scripted(search(), calls(call("count"), call("double", number=21)))
    result = asyncio.run(
        create_agent(model, registry, retrieve_tools_function=everything_in(registry)).compile().ainvoke(ASK)
    )
    assert [message.text for message in result["messages"][4:6]] == ["4", "42"]


def test_past_128_tools_the_stalest_are_left_out():
    registry = {str(n): StructuredTool(name=f"t{n}", description="", args_schema={}, func=int) for n in range(130)}

    def retrieve_tools(query: str) -> list[str]:
        """Find tools."""
        return [query] if query in registry else list(registry)

    model = Scripted(search("all"), search("0"))
    create_agent(model, registry, retrieve_tools_function=retrieve_tools).compile().invoke(ASK)
    assert [(len(names), "t0" in names) for names in model.offered[1:]] == [(128, False), (128, True)]


def test_a_breakpoint_and_a_partial_mock_work_as_in_any_graph():
    first, second = call("acos", x=0.5), call("acos", x=1)
    builder = create_agent(Scripted(search(), calls(first, second)), MATH)
    agent = builder.compile(InMemorySaver(), store=store_of(["acos"]), interrupt_before=["tools"])
    thread = {"configurable": {"thread_id": "1"}}
    agent.invoke(ASK, thread)
    agent.update_state(thread, {"messages": [ToolMessage("7", tool_call_id=first["id"])]}, as_node="agent")
    assert [message.text for message in agent.invoke(None, thread)["messages"][4:6]] == ["7", "0.0"]
