"""A step, opened: its state, what runs next, and the calls that wait at it."""

from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import StateSnapshot

from bigtool.agents.agent import Graph
from bigtool.history.writer import messages_in
from bigtool.review.calls import Call
from bigtool.storage.checkpoints import BranchReader, address
from bigtool.storage.threads import Status


@dataclass(frozen=True)
class Inside:
    """Where a step stands in a subgraph."""

    path: tuple[str, ...]  # the nodes that lead in, outermost first
    values: dict[str, Any]
    next: tuple[str, ...]


@dataclass(frozen=True)
class Step:
    id: str  # empty in a thread that has no step yet
    parent_id: str | None
    branch_id: str
    status: Status  # "done" for a step that its branch has moved on from
    summary: str = ""
    cause: str | None = None  # why it stopped or failed
    values: dict[str, Any] = field(default_factory=dict)
    next: tuple[str, ...] = ()
    pending: list[Call] = field(default_factory=list)
    inside: list[Inside] = field(default_factory=list)

    @property
    def messages(self) -> list[BaseMessage]:
        return messages_in(self.values)


def on(graph: Graph, saver: BaseCheckpointSaver[str]) -> Graph:
    """The graph on our checkpointer, in place of any that it came with."""
    return graph.copy({"checkpointer": saver})


def snapshot(graph: Graph, reader: BranchReader) -> StateSnapshot:
    """The state at the branch's head, without what ran after it."""
    past = BranchReader(reader.database, reader.thread_id, reader.head_id)
    return on(graph, past).get_state(address(reader.thread_id), subgraphs=True)


def open_subgraphs(state: StateSnapshot) -> list[tuple[str, StateSnapshot]]:
    """The subgraphs that are under way, by the node that runs each."""
    return [
        (task.name, task.state)
        for task in state.tasks
        if isinstance(task.state, StateSnapshot) and task.state.created_at
    ]


def read_state(graph: Graph | None, reader: BranchReader) -> dict[str, Any]:
    """The fields of Step that come from the checkpoint. Without its graph, a thread still shows its values."""
    if graph is None:
        return {"values": reader.values("")}
    state = snapshot(graph, reader)
    return {"values": state.values, "next": state.next, "inside": _inside(state, ())}


def _inside(state: StateSnapshot, path: tuple[str, ...]) -> list[Inside]:
    found = []
    for node, inner in open_subgraphs(state):
        found += [Inside((*path, node), inner.values, inner.next), *_inside(inner, (*path, node))]
    return found
