"""The essay writer: plan, research, draft, then critique, research and redraft until max_revisions drafts."""

from collections.abc import Callable
from typing import Any, TypedDict

from langchain_core.messages import ToolMessage
from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel

from bigtool.agents.agent import Agent, Graph, Parts
from bigtool.agents.asking import ask_for, ask_text
from bigtool.catalog.tool import Tool
from bigtool.review.calls import Proposal
from bigtool.review.gate import Gate

MOST_QUERIES = 3
SOURCE_CHARS = 1_500
SEARCH_TOOL = Tool(
    "web/web_search",
    "web",
    "web_search",
    "Search the web. The built-in tools are turned off, so give the findings as a mock.",
    {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
    cannot_run="The built-in web search is turned off.",
)

PLAN = "Outline a short essay on the user's topic: its argument, and a line on each section."
QUERIES = f"Write up to {MOST_QUERIES} web search queries that would find the facts which this work needs."
WRITE = (
    "Write the essay, following the outline. Cite the numbered sources as [1], [2] where you use them. "
    "If there is a critique of an earlier draft, write a better draft that answers it. Reply with the essay alone."
)
REFLECT = "You are an editor. Say briefly what this essay should do better, and which facts it lacks."


class Essay(TypedDict):
    task: str
    plan: str
    draft: str
    critique: str
    content: list[str]  # the sources: a heading on the first line, then the text
    revision_number: int
    max_revisions: int


class Research(Essay):
    queries: list[str]


class Queries(BaseModel):
    """Web search queries."""

    queries: list[str]


def build(parts: Parts) -> Graph:
    async def plan(state: Essay) -> dict[str, Any]:
        return {"plan": await ask_text(parts, PLAN, state["task"])}

    async def generate(state: Essay) -> dict[str, Any]:
        sources = "\n\n".join(f"[{number}] {text[:SOURCE_CHARS]}" for number, text in enumerate(state["content"], 1))
        sections = {"Topic": state["task"], "Outline": state["plan"], "Sources": sources}
        sections |= {"Earlier draft": state["draft"], "Critique": state["critique"]}
        material = "\n\n".join(f"{heading}:\n{text}" for heading, text in sections.items() if text)
        return {"draft": await ask_text(parts, WRITE, material), "revision_number": state["revision_number"] + 1}

    async def reflect(state: Essay) -> dict[str, Any]:
        return {"critique": await ask_text(parts, REFLECT, state["draft"])}

    def finished(state: Essay) -> bool:
        return state["revision_number"] >= state["max_revisions"]

    builder = StateGraph(Essay)
    builder.add_node("plan", plan)
    builder.add_node("research_plan", _researcher(parts, lambda state: f"{state['task']}\n\n{state['plan']}"))
    builder.add_node("generate", generate)
    builder.add_node("reflect", reflect)
    builder.add_node("research_critique", _researcher(parts, lambda state: f"{state['task']}\n\n{state['critique']}"))
    builder.add_edge(START, "plan")
    builder.add_edge("plan", "research_plan")
    builder.add_edge("research_plan", "generate")
    builder.add_conditional_edges("generate", finished, {True: END, False: "reflect"})
    builder.add_edge("reflect", "research_critique")
    builder.add_edge("research_critique", "generate")
    return builder.compile()


def _researcher(parts: Parts, subject: Callable[[Research], str]) -> Graph:
    """Two steps, so that the queries are on record before they are put to a person."""

    async def write_queries(state: Research) -> dict[str, Any]:
        written = await ask_for(parts, Queries, QUERIES, subject(state))
        return {"queries": list(dict.fromkeys(filter(str.strip, written.queries)))[:MOST_QUERIES]}

    async def search(state: Research) -> dict[str, Any]:
        tool = parts.catalog.get(SEARCH_TOOL.id) or SEARCH_TOOL
        proposals = [Proposal(f"query_{n}", tool, {"query": query}) for n, query in enumerate(state["queries"], 1)]
        results = await Gate.current().review(proposals, parts.catalog.get)
        found = [source for result in results.values() for source in _sources_in(result)]
        return {"content": list(dict.fromkeys([*state["content"], *found]))}

    builder = StateGraph(Research, input_schema=Essay, output_schema=Essay)
    builder.add_sequence([write_queries, search])
    builder.add_edge(START, "write_queries")
    return builder.compile()


def _sources_in(result: ToolMessage) -> list[str]:
    if result.status == "error":
        return []
    structured = (result.artifact or {}).get("structured")
    if isinstance(structured, dict) and "results" in structured:
        return [f"{hit['title']} ({hit['url']})\n{hit['content']}" for hit in structured["results"]]
    return [f"Supplied by hand\n{result.text}"]


def _start(task: str) -> dict[str, Any]:
    return dict(Essay(task=task, plan="", draft="", critique="", content=[], revision_number=0, max_revisions=2))


AGENT = Agent(
    "essay",
    "Essay writer",
    "Plans, researches, drafts and revises an essay. Your first message is its topic.",
    build,
    start=_start,
    needs_model=True,
)
