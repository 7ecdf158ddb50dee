"""An agent that finds its tools among thousands, and asks before any of them runs. docs/api.md is the reference."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bigtool.errors import (
    AlreadyDecided,
    BigtoolError,
    Busy,
    ConfigError,
    Forbidden,
    InvalidInput,
    ModelError,
    NotFound,
    SourceError,
    Uncertain,
)
from bigtool.review.decisions import Answer, Approve, Deny, Mock, Reuse

if TYPE_CHECKING:
    from bigtool.graph import create_agent
    from bigtool.workbench import Workbench
else:

    def __getattr__(name: str) -> Any:
        """These two take seconds to import, which `bigtool --help` should not wait for."""
        homes = {"create_agent": "bigtool.graph", "Workbench": "bigtool.workbench"}
        if name not in homes:
            raise AttributeError(f"module 'bigtool' has no attribute '{name}'")
        return getattr(import_module(homes[name]), name)


__all__ = [
    "AlreadyDecided",
    "Answer",
    "Approve",
    "BigtoolError",
    "Busy",
    "ConfigError",
    "Deny",
    "Forbidden",
    "InvalidInput",
    "Mock",
    "ModelError",
    "NotFound",
    "Reuse",
    "SourceError",
    "Uncertain",
    "Workbench",
    "create_agent",
]
