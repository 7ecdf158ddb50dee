"""The private LangGraph names that we lean on. tests/storage/test_internals.py fails when one moves."""

from langgraph._internal._constants import ERROR, INTERRUPT
from langgraph.checkpoint.serde.jsonplus import EXT_CONSTRUCTOR_SINGLE_ARG
from langgraph.checkpoint.serde.jsonplus import _create_msgpack_ext_hook as create_ext_hook

COPY = "__copy__"  # as_node for update_state: copy a checkpoint without its pending writes
TRIGGER_PREFIX = "branch:to:"  # the channel that makes a node run next

__all__ = ["COPY", "ERROR", "EXT_CONSTRUCTOR_SINGLE_ARG", "INTERRUPT", "TRIGGER_PREFIX", "create_ext_hook"]
