"""Static breakpoints: the graph's own, and those that a person set on the thread."""

from bigtool.agents.agent import Graph
from bigtool.history.step import read_state
from bigtool.storage.checkpoints import BranchReader
from bigtool.storage.internals import subgraph_path
from bigtool.storage.steps import StepInfo
from bigtool.storage.threads import Options


def with_breakpoints(graph: Graph, options: Options) -> Graph:
    wanted = {
        "interrupt_before_nodes": (graph.interrupt_before_nodes, options.pause_before),
        "interrupt_after_nodes": (graph.interrupt_after_nodes, options.pause_after),
    }
    nodes = list(graph.builder.nodes)
    return graph.copy(
        {
            side: [node for node in nodes if own == "*" or node in (*own, *chosen)]
            for side, (own, chosen) in wanted.items()
        }
    )


def stands_at_breakpoint(graph: Graph, options: Options, reader: BranchReader, replayed: StepInfo | None) -> bool:
    """LangGraph takes any start at a breakpoint for leave to pass it. A new branch or message has no such leave."""
    graphs = {"": with_breakpoints(graph, options), **dict(graph.get_subgraphs(recurse=True))}
    before = {path: getattr(found, "interrupt_before_nodes", ()) for path, found in graphs.items()}
    after = {path: getattr(found, "interrupt_after_nodes", ()) for path, found in graphs.items()}
    if not any([*before.values(), *after.values()]):
        return False
    state = read_state(graph, reader)
    upcoming = [("|".join(inside.path), inside.next) for inside in state["inside"]]
    if not upcoming:  # else the outer node has already begun
        upcoming = [("", state["next"])]
    if any(before.get(path) == "*" or node in before.get(path, ()) for path, nodes in upcoming for node in nodes):
        return True
    if replayed is None or not state["next"]:
        return False
    pauses = after.get("|".join(subgraph_path(replayed.namespace)), ())
    return any(pauses == "*" or node in pauses for node in (replayed.node or "").split(", "))
