"""One session with a server, from its handshake to its end."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

import fastmcp
from mcp import types
from mcp.client import MCPMessage, SendNext
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.types.methods import validate_server_result
from mcp.types.version import LATEST_HANDSHAKE_VERSION
from pydantic import ValidationError

from bigtool import secrets
from bigtool.catalog.sources.mcp.results import to_result
from bigtool.catalog.sources.mcp.server import Server
from bigtool.catalog.sources.mcp.transport import Wire
from bigtool.catalog.tool import Arguments, Result
from bigtool.errors import SourceError, Uncertain
from bigtool.text import error_text, one_line

MOST_PAGES = 10_000
PING_SECONDS = 1
REMOTE_PING_SECONDS = 5  # a server that has just restarted is slow to say that it forgot the session

# The SDK words these as the server's own errors, though no answer came. A gateway's 502 is the first.
_NO_ANSWER = (
    "Server returned an error response",
    "server answered a request with 202",
    "Server response contains undecodable text",
    "Unexpected content type",
    "Failed to parse",
    "SSE stream",
)


class Session:
    def __init__(self, server: Server) -> None:
        fastmcp.settings.check_for_updates = "off"
        logging.getLogger("mcp.client").setLevel(logging.CRITICAL)  # it logs what servers print, secrets and all
        self.server = server
        self.wire = Wire(server, self._screen_tools)
        self.tools: list[types.Tool] = []
        self.unreadable: dict[str, str] = {}
        self.calls_in_flight = 0
        self._empty_cursor_ends_list = True  # as older servers mean it; the newer protocol says to follow it
        self._client = fastmcp.Client(self.wire, auto_initialize=False, log_handler=_drop_log)

    async def open(self) -> None:
        await self._client.__aenter__()  # type: ignore[no-untyped-call]
        try:
            # The handshake comes first: the newer protocol has no sessions, and its probe upsets older servers.
            greeting: types.InitializeResult | types.DiscoverResult = await self._client.session.initialize()
        except MCPError as error:
            if error.code != types.UNSUPPORTED_PROTOCOL_VERSION:
                raise
            greeting = await self._client.session.discover()
            self._empty_cursor_ends_list = False
        try:
            self.tools = await self._client.list_tools(MOST_PAGES)
        except MCPError as error:
            if greeting.capabilities.tools is not None or error.code != types.METHOD_NOT_FOUND:
                raise

    async def close(self) -> None:
        with suppress(Exception):  # closing raises again whatever broke the session
            await self._client.close()  # type: ignore[no-untyped-call]

    async def is_alive(self) -> bool:
        try:
            async with asyncio.timeout(REMOTE_PING_SECONDS if self.server.url else PING_SECONDS):
                await self._client.ping()
        except TimeoutError:
            return True  # it may be busy, and a restart would lose its state
        except MCPError as error:
            # Over HTTP, a refusal comes from a restarted server that has forgotten this session.
            refusal_counts = self.server.transport == "stdio" or error.code == types.METHOD_NOT_FOUND
            return refusal_counts and _is_answer(error)
        except Exception:
            return False
        return True

    async def call(self, name: str, args: Arguments, timeout: float) -> Result:
        try:
            async with asyncio.timeout(timeout):
                # Not the client's call_tool, which sends the call again after a server's question.
                answer = await self._client.session.call_tool(name, args, allow_input_required=True)
        except TimeoutError:
            raise await self._uncertain(f"gave no answer in {timeout:g} seconds") from None
        except Exception as error:
            if isinstance(error, MCPError) and _is_answer(error):
                return Result(secrets.hide(f"The server answered with an error: {error}"), error=True)
            raise await self._uncertain(f"gave no readable answer ({one_line(_cause(error), 200)})") from None
        if isinstance(answer, types.InputRequiredResult):
            return Result("The server stopped to ask a question, which bigtool can't answer mid-call.", error=True)
        return to_result(answer)

    async def why_not_open(self, error: Exception) -> str:
        """The cause and the cure."""
        status = self.wire.http_status or 0
        cure = "Check that it is running at that URL." if self.server.url else "Try its command in a terminal."
        if isinstance(error.__cause__, SourceError):
            return secrets.hide(str(error.__cause__))
        if isinstance(error, TimeoutError):
            cause = f"The server did not start in time. {cure} If it is only slow, raise limits.source_timeout."
        elif status in (401, 403):
            cause = f'The server refused access (HTTP {status}). Put a valid token in its "headers".'
        elif status >= 400:
            cause = f"The server answered HTTP {status}. {cure}"
        else:
            cause = f"The server did not start ({one_line(_cause(error), 300)}). {cure}"
        return await self._with_stderr(cause)

    async def _uncertain(self, what_happened: str) -> Uncertain:
        text = f'The server "{self.server.name}" {what_happened}. The call may have taken effect: check before a retry.'
        return Uncertain(await self._with_stderr(text))

    async def _with_stderr(self, text: str) -> str:
        tail = await asyncio.to_thread(self.wire.stderr_tail)
        return f"{text} It last printed:\n{tail}" if tail else text

    async def _screen_tools(self, message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
        """Set malformed tools aside, since the SDK would refuse the whole list for one."""
        answer = await send(message)
        if message.method != "tools/list" or not isinstance(answer.get("tools"), list):
            return answer
        readable = []
        for tool in (each for each in answer["tools"] if isinstance(each, dict)):
            schema = tool.get("inputSchema") or {}
            tool["inputSchema"] = {"type": "object", **schema} if isinstance(schema, dict) else schema
            tool.pop("outputSchema", None)
            try:
                validate_server_result("tools/list", LATEST_HANDSHAKE_VERSION, {"tools": [tool]})
                readable.append(tool)
            except ValidationError as error:
                first = error.errors()[0]
                fault = f"{'.'.join(map(str, first['loc'][2:]))}: {first['msg']}"
                self.unreadable[str(tool.get("name"))] = f"Its definition is invalid ({fault}). Update the server."
        cursor = answer.get("nextCursor")
        is_last = cursor == "" and self._empty_cursor_ends_list
        return {**answer, "tools": readable, "nextCursor": None if is_last else cursor}


def _is_answer(error: MCPError) -> bool:
    return not isinstance(error, ConnectionClosedError) and not error.message.startswith(_NO_ANSWER)


def _cause(error: BaseException) -> str:
    return secrets.hide(error_text(error.__cause__ or error))


async def _drop_log(_message: object) -> None:
    """A server's log messages may hold secrets, and fastmcp would print them."""
