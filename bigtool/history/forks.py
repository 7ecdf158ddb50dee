"""Going back. A branch begins with copies of the checkpoints at a step, which nobody has answered yet."""

from dataclasses import replace

from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata, empty_checkpoint
from langgraph.types import StateSnapshot

from bigtool.agents.agent import Graph
from bigtool.history.step import on, open_subgraphs, snapshot
from bigtool.history.summaries import Label
from bigtool.history.writer import BranchWriter
from bigtool.storage.checkpoints import address
from bigtool.storage.internals import subgraph_space
from bigtool.storage.steps import Steps


def copy_head(graph: Graph, writer: BranchWriter, label: Label, *, with_subgraphs: bool) -> None:
    _copy(graph, writer, snapshot(graph, writer), "", label, with_subgraphs)


def _copy(graph: Graph, writer: BranchWriter, state: StateSnapshot, namespace: str, label: Label, deep: bool) -> None:
    saved = writer.get_tuple(state.config)
    assert saved is not None
    fresh = empty_checkpoint()
    copy: Checkpoint = {**saved.checkpoint, "id": fresh["id"], "ts": fresh["ts"]}
    metadata: CheckpointMetadata = {**saved.metadata, "source": "fork"}
    # For LangGraph the copy is the original's sibling: what was written after the original must not reach it.
    same_space = namespace == saved.config["configurable"]["checkpoint_ns"]
    parent = saved.parent_config if same_space and saved.parent_config else address(writer.thread_id, namespace)
    # An edit of the copy is written as the node that wrote the original.
    writer.label = replace(label, node=Steps(writer.database).get(writer.thread_id, saved.checkpoint["id"]).node)
    here = writer.put(parent, copy, metadata, copy["channel_versions"])
    if not (deep and open_subgraphs(state)):
        return
    # A subgraph's namespace is named after its task, and the copy's tasks have new ids.
    new_ids = {task.path: task.id for task in on(graph, writer).get_state(here).tasks}
    for task in state.tasks:
        if isinstance(task.state, StateSnapshot) and task.state.created_at:
            space = task.state.config["configurable"]["checkpoint_ns"]
            if task.id in space:
                space = subgraph_space(namespace, task.name, new_ids[task.path])
            _copy(graph, writer, task.state, space, Label("bookkeeping", None, f"Back inside {task.name}"), deep)
