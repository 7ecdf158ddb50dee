"""Event loops and threads that outlive a Streamlit script and never hold up the exit."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Literal, TypeVar

T = TypeVar("T")

# Tools have a loop of their own, so that one which blocks can't stall the runs.
LoopName = Literal["runs", "tools"]

_loops: dict[LoopName, asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()


def submit(loop_name: LoopName, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Run a coroutine on a loop that lasts as long as the process, as async HTTP clients need."""
    with _starting:
        if loop_name not in _loops:
            loop = _loops[loop_name] = asyncio.new_event_loop()
            loop.set_default_executor(ThreadPoolExecutor(64, f"bigtool-{loop_name}"))
            threading.Thread(target=_keep_running, args=[loop], name=f"bigtool-{loop_name}", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(coroutine, _loops[loop_name])


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    """sys.exit() in any task breaks out of the loop that all share. Whoever awaits that task still gets the error."""
    while True:
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Run work that may never end. A pool's thread would keep the process from exiting."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return future
