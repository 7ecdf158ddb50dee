"""The only place where a tool runs.

The gate stands inside the node that executes, so no replay can start behind it. It reads decisions from the ledger,
never from a resume value: a run that is resumed twice, or by mistake, finds nothing new to act on.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.runtime import RunControl, get_runtime
from langgraph.types import interrupt

from bigtool import background, secrets
from bigtool.catalog.catalog import Catalog
from bigtool.catalog.injection import CallScope, current_call
from bigtool.catalog.schemas import argument_problems
from bigtool.catalog.tool import Arguments, Result, Tool
from bigtool.errors import ConfigError, Uncertain
from bigtool.review.calls import Call, Proposal, result_message
from bigtool.review.decisions import Approve
from bigtool.review.desk import Desk
from bigtool.review.ledger import Ledger
from bigtool.settings import Limits
from bigtool.storage.leases import Lease, Leases
from bigtool.storage.threads import Threads
from bigtool.text import error_text

WAITING = {"bigtool": "waiting"}  # the value of the gate's interrupt

ToolFinder = Callable[[str], Tool | None]

current_gate: ContextVar["Gate"] = ContextVar("gate")


@dataclass(frozen=True)
class Gate:
    """One run's gate."""

    lease: Lease
    agent: str
    limits: Limits
    always_bound: list[str]
    catalog: Catalog
    threads: Threads
    leases: Leases
    ledger: Ledger
    desk: Desk
    control: RunControl

    @staticmethod
    def current() -> "Gate":
        if gate := current_gate.get(None):
            return gate
        raise ConfigError(
            "A graph with gate=True needs a Workbench to record its decisions. "
            "Open it with bench.add_graph(name, graph), or with bigtool --graph."
        )

    def pause(self, cause: str) -> None:
        """Stop the run once this step is recorded."""
        self.control.request_drain(cause)

    async def review(
        self, proposals: list[Proposal], find_tool: ToolFinder, state: Mapping[str, Any] | None = None
    ) -> dict[str, ToolMessage]:
        """The result of each call at this step, by call id. Interrupts until every call has one.

        `state` is for the tools that ask to have it injected.
        """
        info = get_runtime().execution_info
        assert info is not None
        calls = await asyncio.to_thread(self._receive, info.checkpoint_id, proposals)
        if not any(call.pending for call in calls):
            decided = [call for call in calls if call.status == "decided"]
            await asyncio.gather(*(self._carry_out(call, find_tool(call.tool_id), state or {}) for call in decided))
            calls = await asyncio.to_thread(self.ledger.at_step, info.checkpoint_id)
        while any(call.status != "finished" for call in calls):
            interrupt(WAITING)
        return {call.id: result_message(call) for call in calls}

    def _receive(self, step_id: str, proposals: list[Proposal]) -> list[Call]:
        calls = self.ledger.at_step(step_id)
        new = [proposal for proposal in proposals if all(proposal.id != call.id for call in calls)]
        if not new:
            return calls
        with self.threads.locked(self.lease.thread_id):
            self.leases.require(self.lease)
            thread, branch = self.threads.get(self.lease.thread_id), self.threads.branch(self.lease.branch_id)
            for proposal in new:
                self.desk.receive(thread, branch, step_id, self._with_schema(proposal))
        return self.ledger.at_step(step_id)

    def _with_schema(self, proposal: Proposal) -> Proposal:
        """A card must carry the schema of a tool that only its graph knows."""
        tool = proposal.tool
        if self.catalog.get(tool.id) == tool:
            return proposal
        card = replace(proposal.card, description=tool.description, parameters=tool.parameters, alternatives=[])
        return replace(proposal, card=card)

    async def _carry_out(self, call: Call, tool: Tool | None, state: Mapping[str, Any]) -> None:
        run = await asyncio.to_thread(self._claim, call, tool)
        if run is None:
            return
        current_call.set(CallScope(call.id, state))
        attempt = background.in_thread(lambda: self._attempt(call, run))
        try:
            await asyncio.wait_for(asyncio.wrap_future(attempt), self.limits.tool_timeout)
        except TimeoutError:
            why = f"It gave no result within {self.limits.tool_timeout:g} seconds, and may still be running."
            await asyncio.to_thread(self._doubt, call, why)

    def _attempt(self, call: Call, run: Callable[[Arguments], Result]) -> None:
        started = time.monotonic()
        try:
            result = run(call.args)
        except Uncertain as doubt:
            self._doubt(call, secrets.hide(str(doubt)))
            return
        except BaseException as error:  # whatever a tool raises, sys.exit() too, is its result
            result = Result(error_text(error), error=True)
        with self.threads.locked(call.thread_id):
            self.ledger.finish(call, Result(**secrets.hide(asdict(result))), time.monotonic() - started)

    def _claim(self, call: Call, tool: Tool | None) -> Callable[[Arguments], Result] | None:
        """The tool's function, once its start is on disk; or None, if it is not to run."""
        with self.threads.locked(call.thread_id):
            self.leases.require(self.lease)
            if not isinstance(call.decision, Approve):
                self.ledger.close(call)
            elif self.threads.get(call.thread_id).options.dry_run:
                self.ledger.ask_again(call, "It was approved, but the thread has become a dry run since.")
            elif tool is None or tool.run is None or argument_problems(tool.parameters, call.args):
                self.ledger.ask_again(call, "It was approved, but the tool has changed or gone since.")
            elif self.ledger.start(call):
                return tool.run
        return None

    def _doubt(self, call: Call, why: str) -> None:
        with self.threads.locked(call.thread_id):
            self.ledger.doubt(call, why)
