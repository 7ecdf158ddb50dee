"""The tools of the MCP servers that an editor's or assistant's JSON file lists."""

from bigtool.catalog.sources.mcp.loading import commands, load

__all__ = ["commands", "load"]
