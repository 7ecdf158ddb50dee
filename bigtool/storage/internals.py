"""The private LangGraph names that we lean on. tests/storage/test_internals.py fails when one moves."""

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_RESUMING, CONFIG_KEY_RUNTIME, ERROR, INTERRUPT, TASKS
from langgraph.checkpoint.serde.jsonplus import EXT_CONSTRUCTOR_SINGLE_ARG, EXT_PYDANTIC_V2
from langgraph.checkpoint.serde.jsonplus import _create_msgpack_ext_hook as create_ext_hook
from langgraph.pregel._task_status import CONTROL_WRITES
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore

__all__ = [
    "CONTROL_WRITES",
    "ERROR",
    "EXT_CONSTRUCTOR_SINGLE_ARG",
    "EXT_PYDANTIC_V2",
    "INTERRUPT",
    "TASKS",
    "create_ext_hook",
]


def is_state(channel: str) -> bool:
    """Whether a channel holds the graph's own state, rather than LangGraph's triggers."""
    return not channel.startswith(("__", "branch:", "join:"))


def take_new_input(config: RunnableConfig) -> None:
    """Tell the subgraph that is starting with this config to read its input, though the run is a resumed one."""
    config["configurable"].pop(CONFIG_KEY_RESUMING, None)


def with_runtime(config: RunnableConfig, store: BaseStore, context: object) -> RunnableConfig:
    """update_state runs a node's conditional edges without the runtime that they have in a run."""
    return {"configurable": {**config["configurable"], CONFIG_KEY_RUNTIME: Runtime(store=store, context=context)}}


def subgraph_space(parent: str, node: str, task_id: str) -> str:
    """The namespace in which a task's subgraph keeps its checkpoints."""
    return "|".join(filter(None, [parent, f"{node}:{task_id}"]))


def subgraph_path(namespace: str) -> list[str]:
    """The nodes that lead into a namespace, outermost first."""
    return [part.partition(":")[0] for part in namespace.split("|") if part and not part.isdigit()]
