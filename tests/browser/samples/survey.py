"""A user's graph with no messages. It asks a question, then fails until its code is mended."""

from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


class Survey(TypedDict, total=False):
    topic: str
    people: int
    share: float


def ask(state):
    return {"people": interrupt(f"How many people like {state['topic']}?")}


def divide(state):
    return {"share": state["people"] / 0}


graph = StateGraph(Survey).add_sequence([ask, divide]).add_edge(START, "ask")
