"""One run: the graph goes on from its branch's head until it ends, waits, fails or is stopped.

A run has no input of its own. Messages, edits and decisions are on record before it starts, so whichever process
holds the lease can carry it out, and carrying it out again is harmless.
"""

import asyncio
from typing import Any

from langchain_core.messages import AIMessageChunk
from langgraph.errors import GraphDrained, GraphRecursionError
from langgraph.runtime import RunControl
from langgraph.types import Command, Interrupt

from bigtool import secrets
from bigtool.agents import roster
from bigtool.agents.agent import Graph, default_context
from bigtool.agents.interrupts import proposals_for, resume_values
from bigtool.errors import BigtoolError
from bigtool.history.summaries import describe
from bigtool.history.writer import BranchWriter
from bigtool.loop.conversation import unanswered
from bigtool.models.failures import explain
from bigtool.review.calls import result_message
from bigtool.review.decisions import Mock
from bigtool.review.gate import WAITING, Gate, current_gate
from bigtool.runs.breakpoints import with_breakpoints
from bigtool.runs.ending import AT_BREAKPOINT, STOPPED, end_run
from bigtool.runs.services import Services
from bigtool.storage.checkpoints import address
from bigtool.storage.internals import INTERRUPT
from bigtool.storage.leases import Lease, LeaseLost
from bigtool.storage.threads import Status
from bigtool.text import located_error

MOST_GRAPH_STEPS = 500  # in one run; LangGraph's own limit lets a loop go on for 10,000


class Runner:
    def __init__(self, services: Services, lease: Lease) -> None:
        self.lease = lease
        self.live_text = ""  # the reply that is streaming in
        self.control = RunControl()
        self._services = services

    async def run(self) -> None:
        status: Status
        try:
            status, cause = await self._advance()
        except (asyncio.CancelledError, LeaseLost):
            status, cause = "stopped", STOPPED
        except GraphDrained as drained:
            status, cause = "stopped", drained.reason
        except GraphRecursionError:
            status, cause = "stopped", "The graph has taken many steps without ending. Continue to let it go on."
        except BaseException as error:  # a user's node may call sys.exit(), which would end the loop of all runs
            if self._services.database.is_outage(error):
                return  # the lease runs out, and the run is taken up like a dead one
            known = str(error) if isinstance(error, BigtoolError) else explain(error)
            status, cause = "failed", secrets.hide(known or located_error(error))
        await asyncio.shield(asyncio.to_thread(end_run, self._services, self.lease, status, cause))

    async def _advance(self) -> tuple[Status, str | None]:
        graph = await asyncio.to_thread(self._prepare)
        current_gate.set(self._gate)
        await self._write_mocks(graph)
        while True:
            answers = await asyncio.to_thread(self._hand_over_answers)
            interrupts = await self._stream(graph, Command(resume=answers) if answers else None)
            if interrupts is None:
                return "done", None
            if not interrupts:
                return "stopped", AT_BREAKPOINT
            if not await asyncio.to_thread(self._put_to_people, interrupts):
                return "waiting", None

    def _prepare(self) -> Graph:
        services = self._services
        self._thread = services.threads.get(self.lease.thread_id)
        branch = services.threads.branch(self.lease.branch_id)
        services.catalog.refresh()
        services.catalog.wait_until_loaded()
        self._gate = Gate(
            self.lease,
            self._thread.agent,
            services.settings.file.limits,
            services.catalog.pinned() if branch.what_if.tools is None else branch.what_if.tools,
            services.catalog,
            services.threads,
            services.leases,
            services.ledger,
            services.desk,
            self.control,
        )
        self._writer = BranchWriter(
            services.database, self.lease, branch.head_id, services.roster.setup(branch.what_if)
        )
        graph = with_breakpoints(services.roster.graph(self._thread.agent, branch.what_if), self._thread.options)
        return graph.copy({"checkpointer": self._writer, "store": graph.store or services.database.store})

    async def _write_mocks(self, graph: Graph) -> None:
        """Where mocks answer the whole step, they are written in place of the tools node, which never starts."""
        calls = await asyncio.to_thread(self._services.ledger.open_on, self.lease.branch_id)
        if (
            self._thread.agent != roster.DEFAULT
            or not calls
            or not all(isinstance(call.decision, Mock) for call in calls)
        ):
            return
        here = address(self.lease.thread_id)
        waiting = unanswered((await graph.aget_state(here)).values["messages"])
        if [call["id"] for call in waiting] == [call.id for call in calls] and calls[0].step_id == self._writer.head_id:
            results = [result_message(call) for call in calls]
            for call in calls:
                await asyncio.to_thread(self._services.ledger.close, call)
            self._writer.label = describe(["tools"], [*results], {})
            await graph.aupdate_state(here, {"messages": results}, as_node="tools")

    async def _stream(self, graph: Graph, command: Command[Any] | None) -> list[Interrupt[Any]] | None:
        """The interrupts that the graph raised: an empty list at a breakpoint, and None at its end."""
        config = address(self.lease.thread_id)
        config["recursion_limit"] = min((graph.config or {}).get("recursion_limit", MOST_GRAPH_STEPS), MOST_GRAPH_STEPS)
        config["callbacks"] = [self._writer.meter]
        raised: dict[str, Interrupt[Any]] | None = None
        events: Any = graph.astream(
            command,
            config,
            context=default_context(graph),
            stream_mode=["messages", "updates"],
            subgraphs=True,
            durability="sync",
            control=self.control,
        )
        async for _, mode, event in events:
            if mode == "messages" and isinstance(event[0], AIMessageChunk):
                self.live_text += event[0].text
            elif mode == "updates":
                self.live_text = ""
                if INTERRUPT in event:
                    raised = (raised or {}) | {interrupt.id: interrupt for interrupt in event[INTERRUPT]}
        if raised == {} and not (await graph.aget_state(address(self.lease.thread_id))).next:
            return None  # a breakpoint after the last node
        return None if raised is None else list(raised.values())

    def _hand_over_answers(self) -> dict[str, Any]:
        """Spend the decisions on a user's graph's own interrupts, so that each resumes it once."""
        services = self._services
        calls = [call for call in services.ledger.open_on(self.lease.branch_id) if call.card.form != "gate"]
        if not calls or any(call.pending for call in calls):
            return {}
        with services.threads.locked(self.lease.thread_id):
            services.leases.require(self.lease)
            for call in calls:
                services.ledger.hand_over(call)
        return resume_values(calls)

    def _put_to_people(self, interrupts: list[Interrupt[Any]]) -> bool:
        """Record a user's graph's own interrupts as calls. True if rules have decided them all."""
        services = self._services
        theirs = [
            interrupt for interrupt in interrupts if not (type(interrupt.value) is dict and interrupt.value == WAITING)
        ]
        if not theirs:
            return False
        with services.threads.locked(self.lease.thread_id):
            services.leases.require(self.lease)
            thread, branch = services.threads.get(self.lease.thread_id), services.threads.branch(self.lease.branch_id)
            known = {call.card.interrupt_id for call in services.ledger.open_on(branch.id)}
            for interrupt in theirs:
                for proposal in [] if interrupt.id in known else proposals_for(thread.agent, interrupt):
                    services.desk.receive(thread, branch, str(branch.head_id), proposal)
            return not services.ledger.pending_on(branch.id)
