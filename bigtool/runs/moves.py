"""What a person does to a thread. Each move is checked, put on record, and then a run takes it from there."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from langgraph.graph import START

from bigtool.agents.agent import Graph
from bigtool.errors import Busy, InvalidInput
from bigtool.history.edits import Preview, write_update
from bigtool.history.forks import copy_head
from bigtool.history.step import snapshot
from bigtool.history.summaries import WIDTH, Label
from bigtool.history.writer import BranchWriter, messages_in
from bigtool.loop.conversation import NOT_RUN, refusal, this_turn, unanswered
from bigtool.review.calls import Call, result_message
from bigtool.review.decisions import Approve, Decision, Deny
from bigtool.review.desk import already_decided, require_as_shown
from bigtool.runs.breakpoints import APPROVED_ELSEWHERE, inherits_approval, stands_at_breakpoint
from bigtool.runs.ending import AT_BREAKPOINT, STOPPED, end_run
from bigtool.runs.host import Host
from bigtool.runs.services import Services
from bigtool.storage.checkpoints import BranchReader
from bigtool.storage.leases import Lease
from bigtool.storage.steps import StepInfo
from bigtool.storage.threads import Branch, WhatIf, new_id
from bigtool.text import one_line

REQUEST_CHARS = 500
MOVED_ON = "The user sent a new message instead."


class Moves:
    """Each move returns the id of the branch that it leaves in use."""

    def __init__(self, services: Services, host: Host, thread_id: str, actor: str) -> None:
        self._services = services
        self._host = host
        self._thread_id = thread_id
        self._actor = actor

    def send(self, values: dict[str, Any], request: str, branch_id: str, as_node: str = START) -> str:
        services, graph = self._services, self._graph()
        with services.threads.locked(self._thread_id):
            branch = services.threads.branch(branch_id)
            lease = services.leases.take(branch)
            self._close_open_calls(branch)
            services.threads.update_branch(branch.id, turn_id=new_id(), request=request[:REQUEST_CHARS])
            title = services.threads.get(self._thread_id).title or one_line(request, 60)
            services.threads.update(self._thread_id, title=title)
        with self._preparing(graph, lease, branch.head_id) as writer:
            if branch.head_id and branch.status != "done" and (results := self._missing_results(graph, writer)):
                given = values.get("messages", [])
                values = {**values, "messages": [*results, *(given if isinstance(given, list) else [given])]}
            self._update(graph, writer, values, Label("input", as_node, one_line(f"You: {request}", WIDTH)))
        return branch.id

    def decide(self, step_id: str, decisions: Mapping[str, Decision], shown: Iterable[Call] = ()) -> str:
        services = self._services
        if not isinstance(decisions, Mapping) or not decisions:
            raise InvalidInput("Give at least one decision, by call id: {call.id: Approve()}.")
        services.catalog.wait_until_loaded()
        with services.threads.locked(self._thread_id):
            step = services.steps.get(self._thread_id, step_id)
            branch = services.threads.branch(step.branch_id)
            pending = services.ledger.pending_on(branch.id) if branch.head_id == step_id else []
            for call_id in decisions.keys() - {call.id for call in pending}:
                if earlier := services.ledger.last_with_id(step, str(call_id)):
                    raise already_decided(earlier)
                raise InvalidInput(f'No call "{call_id}" waits at this step. Take the ids from step.pending.')
            require_as_shown([call for call in pending if call.id in decisions], shown)
            if branch.status == "running":
                raise Busy("The run that made this call is still ending. Try again in a moment.")
            services.desk.decide(services.threads.get(self._thread_id), pending, decisions, self._actor)
            services.threads.update(self._thread_id, branch_id=branch.id)
            calls = services.ledger.open_on(branch.id)
            lease = None if any(call.pending for call in calls) else services.leases.take(branch)
            if lease is None and all(call.status != "uncertain" for call in calls):
                services.threads.update_branch(branch.id, status="waiting")
        if lease:
            self._host.start(lease)
        for call in calls:
            approved = call.id in decisions and isinstance(call.decision, Approve) and call.card.parameters is None
            if approved and call.request and services.settings.file.search.learn:
                services.catalog.index.learn(call.tool_id, call.request)
        return branch.id

    def resume(self, step_id: str) -> str:
        services = self._services
        with services.threads.locked(self._thread_id):
            branch = services.threads.branch(services.steps.get(self._thread_id, step_id).branch_id)
            if branch.head_id != step_id:
                raise InvalidInput("The branch has already moved on from this step. To go back to it, fork.")
            services.threads.update(self._thread_id, branch_id=branch.id)
            if branch.status in ("done", "waiting", "uncertain"):
                return branch.id
            lease = services.leases.take(branch)
        self._host.start(lease)
        return branch.id

    def fork(self, step: StepInfo, what_if: WhatIf) -> str:
        graph = self._graph()
        lease = self._new_branch(graph, step, what_if)
        changes = [name.replace("_", " ") for name, value in vars(what_if).items() if value is not None]
        label = Label(
            "fork", step.node, "Replayed from here" + (f", with another {', '.join(changes)}" if changes else "")
        )
        with self._preparing(graph, lease, step.id, replayed=step) as writer:
            copy_head(graph, writer, label, with_subgraphs=True)
        return lease.branch_id

    def edit(self, step: StepInfo, preview: Preview, summary: str) -> str:
        services, graph = self._services, self._graph()
        what_if = services.threads.branch(step.branch_id).what_if
        lease = self._new_branch(graph, step, what_if, preview.values)
        with self._preparing(graph, lease, step.id) as writer:
            copy_head(graph, writer, Label("bookkeeping", step.node, "Went back to edit"), with_subgraphs=False)
            self._update(graph, writer, preview.update, Label("edit", preview.as_node, one_line(summary, WIDTH)))
            services.audit.add(self._actor, "edit", thread_id=self._thread_id, step_id=writer.head_id, detail=summary)
        return lease.branch_id

    def stop(self) -> None:
        """Returns once the runs have ended, or after a few seconds if their process doesn't answer."""
        threads, deadline = self._services.threads, time.monotonic() + 3
        running = [branch for branch in threads.branches(self._thread_id) if branch.status == "running"]
        for branch in running:
            self._host.stop(branch)
        for branch in running:
            while threads.branch(branch.id).run_id == branch.run_id and time.monotonic() < deadline:
                self._host.wait_a_moment(branch.id, 0.05)

    def _graph(self) -> Graph:
        return self._services.roster.shape(self._services.threads.get(self._thread_id).agent)

    def _new_branch(self, graph: Graph, step: StepInfo, what_if: WhatIf, values: dict[str, Any] | None = None) -> Lease:
        services = self._services
        values = values or snapshot(graph, BranchReader(services.database, self._thread_id, step.id)).values
        turn = this_turn(messages_in(values))
        request = turn[0].text if turn and turn[0].type == "human" else services.threads.branch(step.branch_id).request
        with services.threads.locked(self._thread_id):
            branch = services.threads.add_branch(self._thread_id, step.id, what_if, request[:REQUEST_CHARS])
            return services.leases.take(branch)

    @contextmanager
    def _preparing(
        self, graph: Graph, lease: Lease, head_id: str | None, replayed: StepInfo | None = None
    ) -> Iterator[BranchWriter]:
        """Write a run's first steps, then start it, unless they end at a breakpoint."""
        services = self._services
        writer = BranchWriter(services.database, lease, head_id, {})
        try:
            yield writer
            services.threads.update(self._thread_id, branch_id=lease.branch_id)
            paused = stands_at_breakpoint(graph, services.threads.get(self._thread_id).options, writer, replayed)
        except BaseException:
            if writer.head_id:
                end_run(services, lease, "stopped", STOPPED)
            else:  # there is nothing to continue
                end_run(services, lease, "done", None)
            raise
        if paused:
            end_run(
                services, lease, "stopped", APPROVED_ELSEWHERE if inherits_approval(graph, writer) else AT_BREAKPOINT
            )
        else:
            self._host.start(lease)

    def _update(self, graph: Graph, writer: BranchWriter, values: Any, label: Label) -> None:
        writer.label = label
        write_update(graph, writer, values, label.node)

    def _close_open_calls(self, branch: Branch) -> None:
        ledger = self._services.ledger
        for call in ledger.pending_on(branch.id):
            ledger.decide(call, Deny(MOVED_ON), self._actor)
        for call in ledger.open_on(branch.id):
            ledger.close(call)

    def _missing_results(self, graph: Graph, writer: BranchWriter) -> list[Any]:
        """A result for each call that the new message cuts off: the real one, where the call had finished."""
        on_record = {call.id: call for call in self._services.ledger.at_step(str(writer.nearest("")))}
        return [
            result_message(on_record[call["id"]]) if call["id"] in on_record else refusal(call, f"{NOT_RUN} {MOVED_ON}")
            for call in unanswered(messages_in(snapshot(graph, writer).values))
        ]
