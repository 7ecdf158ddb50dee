"""Starts a file's servers side by side and gathers their tools."""

import asyncio
import time
from functools import partial
from typing import TYPE_CHECKING

from bigtool import background, secrets
from bigtool.catalog.sources.base import Loaded, Source
from bigtool.catalog.sources.mcp.config import read_servers
from bigtool.catalog.tool import Tool
from bigtool.errors import SourceError

if TYPE_CHECKING:
    import mcp.types

    from bigtool.catalog.sources.mcp.connection import Connection


def commands(source: Source) -> dict[str, str]:
    """Each server's command line or URL, with secrets hidden. Nothing is launched."""
    servers, problems = read_servers(source)
    refused = {name: f"(will not start) {problem}" for name, problem in problems.items()}
    return refused | {server.name: server.shown() for server in servers}


def load(source: Source) -> Loaded:
    # Stop early enough that the catalog gets the servers which did answer.
    deadline = time.monotonic() + source.load_timeout - min(1, source.load_timeout / 5)
    servers, problems = read_servers(source)

    from bigtool.catalog.sources.mcp.connection import Connection  # fastmcp is slow to import

    connections = [Connection(server, source) for server in servers if server.name not in problems]
    listings = [background.submit("tools", connection.start(deadline)) for connection in connections]
    tools: dict[str, Tool] = {}
    for connection, listing in zip(connections, listings, strict=True):
        name = connection.server.name
        try:
            offered, unreadable = listing.result()
        except SourceError as error:
            problems[name] = str(error)
            continue
        problems |= {f"{name}/{tool_name}": reason for tool_name, reason in unreadable.items()}
        for tool in (_tool(source, connection, each) for each in offered):
            if tool.id in tools:
                problems[f"{name}/{tool.name}"] = "The server lists this name twice, so only the first is used."
            elif tool.name not in connection.server.disabled_tools:
                tools[tool.id] = tool
    return Loaded(list(tools.values()), problems, lambda: background.submit("tools", _close(connections)).result())


def _tool(source: Source, connection: "Connection", offered: "mcp.types.Tool") -> Tool:
    read_only = offered.annotations.read_only_hint if offered.annotations else None
    return Tool(
        id=f"{source.name}/{connection.server.name}/{offered.name}",
        source=source.name,
        name=offered.name,
        description=secrets.hide(offered.description or offered.title or ""),
        parameters=secrets.hide(offered.input_schema),
        run=partial(connection.run, offered.name),
        effect=None if read_only is None else "reads" if read_only else "writes",
    )


async def _close(connections: "list[Connection]") -> None:
    await asyncio.gather(*(connection.close() for connection in connections))
