"""An agent that finds its tools among thousands, and asks before any of them runs. docs/api.md is the reference."""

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
from bigtool.graph import create_agent
from bigtool.review.decisions import Answer, Approve, Deny, Mock, Reuse
from bigtool.workbench import Workbench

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
