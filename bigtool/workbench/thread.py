"""A thread: the conversation, its decisions and its branches."""

from collections.abc import Iterable, Mapping
from dataclasses import replace as with_changes
from typing import Any

from langgraph.graph import START
from pydantic import SkipValidation

from bigtool.agents.agent import NEEDS_MODEL
from bigtool.agents.roster import NO_DRY_RUN
from bigtool.errors import InvalidInput, ModelError
from bigtool.history.edits import write_update
from bigtool.history.step import Step
from bigtool.review.calls import Call
from bigtool.review.decisions import Decision
from bigtool.runs.breakpoints import pause_points
from bigtool.runs.moves import Moves
from bigtool.storage.checkpoints import Draft
from bigtool.storage.steps import StepInfo
from bigtool.storage.threads import ThreadInfo, WhatIf
from bigtool.text import did_you_mean, one_line
from bigtool.workbench.access import Access
from bigtool.workbench.arguments import type_checked
from bigtool.workbench.editor import Editor
from bigtool.workbench.history import History
from bigtool.workbench.inputs import check_tool_ids, graph_input
from bigtool.workbench.run import Run

MOST_TRIES = 10


class Thread:
    """Where a method takes a branch, that is its name or id, and by default the branch in use."""

    def __init__(self, access: Access, thread_id: str) -> None:
        self.id = access.readable(thread_id).id
        self.history = History(access, thread_id)
        self.editor = Editor(access, thread_id)
        self._access = access
        self._services = access.services

    @property
    def info(self) -> ThreadInfo:
        return self._access.readable(self.id)

    @property
    def can_change(self) -> bool:
        return self._access.may_change(self.info)

    @property
    def can_decide(self) -> bool:
        return self._access.may_decide(self.info)

    def send(self, message: str | Mapping[str, Any], *, branch: str | None = None) -> Run:
        """Send a message, or the graph's input as a dict. Calls that wait on the branch are denied."""
        services, moves = self._services, self._moves()
        agent, chosen = services.roster.get(self.info.agent), self.history.branch(branch)
        if agent.needs_model and not (chosen.what_if.model or services.models.name):
            raise ModelError(NEEDS_MODEL)
        graph = services.roster.shape(agent.name)
        values, request = graph_input(agent, graph, message)
        if not (agent.shipped and isinstance(message, str)):  # a reducer or an edge may refuse it, so try it first
            write_update(graph, Draft(services.database, self.id, chosen.head_id), values, START)
        services.catalog.wait_until_loaded()
        return self._run(moves.send(values, request, chosen.id))

    def decide(self, step_id: str, decisions: Mapping[str, Decision], *, shown: Iterable[Call] = ()) -> Run:
        """Record decisions on any of a step's pending calls, all or none. Tools start when every call has one.

        `shown` holds the calls as the person saw them. One that has since run and become uncertain is then refused.
        """
        return self._run(self._access.moves(self._access.decidable(self.id)).decide(step_id, decisions, shown))

    def resume(self, step_id: str) -> Run:
        """Retry a failed step, or continue a stopped one."""
        return self._run(self._moves().resume(step_id))

    def stop(self) -> None:
        self._moves().stop()

    @type_checked
    def fork(
        self,
        step_id: SkipValidation[str],  # its lookup explains a wrong one better
        *,
        model: str | None = None,
        system_prompt: str | None = None,
        tools: list[str] | None = None,
    ) -> Run:
        """Replay from a step on a new branch, which may differ in its model's name, its prompt, or its only tools."""
        moves, step = self._moves(), self.history.info(step_id)
        changes = {
            name: value for name, value in vars(WhatIf(model, system_prompt, tools)).items() if value is not None
        }
        if changes and not self._services.roster.get(self.info.agent).shipped:
            raise InvalidInput("Your own graph sets its model, prompt and tools in its code. Change them there.")
        if model not in (None, self._services.models.name):
            self._access.require_admin("choose another model")
        self._services.models.check(model)
        self._services.catalog.wait_until_loaded()
        check_tool_ids(self._services.catalog, [] if tools is None else tools)
        return self._run(moves.fork(step, with_changes(self.history.branch(step.branch_id).what_if, **changes)))

    @type_checked
    def sample(self, step_id: SkipValidation[str], times: int, **what_if: Any) -> list[Run]:
        """Fork a step several times, to see how the replies spread."""
        if not 1 <= times <= MOST_TRIES:
            raise InvalidInput(f"Try a step between 1 and {MOST_TRIES} times.")
        return [self.fork(step_id, **what_if) for _ in range(times)]

    def edit(
        self, step_id: str, values: Mapping[str, Any], as_node: str | None = None, *, replace: bool = False
    ) -> Run:
        """A new branch with changed state. Values go through the state's reducers, unless they `replace`."""
        return self.editor.state(step_id, values, as_node, replace=replace)

    def step(self, step_id: str) -> Step:
        return self.history.step(step_id)

    def latest(self, branch: str | None = None) -> Step:
        return self.history.head(self.history.branch(branch))

    def timeline(self) -> list[StepInfo]:
        return self.history.timeline()

    def switch(self, branch: str) -> None:
        self._services.threads.update(self._access.changeable(self.id).id, branch_id=self.history.branch(branch).id)

    @type_checked
    def rename(self, title: str) -> None:
        self._services.threads.update(self._access.changeable(self.id).id, title=_name(title))

    @type_checked
    def name_branch(self, branch: str, name: str) -> None:
        self._access.changeable(self.id)
        chosen = self.history.branch(branch)
        if any(other.name == _name(name) and other.id != chosen.id for other in self.history.branches()):
            raise InvalidInput(f'Another branch is named "{_name(name)}". Choose another name.')
        self._services.threads.update_branch(chosen.id, name=_name(name))

    @type_checked
    def configure(
        self,
        *,
        dry_run: bool | None = None,
        pause_before: list[str] | None = None,
        pause_after: list[str] | None = None,
    ) -> None:
        """Set the dry run and the breakpoints. What is left out stays."""
        services, thread = self._services, self._access.changeable(self.id)
        for node in (*(pause_before or []), *(pause_after or [])):
            if node not in (known := pause_points(services.roster.shape(thread.agent))):
                raise InvalidInput(f'The graph has no node "{node}".{did_you_mean(node, known)}')
        if dry_run and not services.roster.get(thread.agent).shipped:
            raise InvalidInput(NO_DRY_RUN)
        given = {"dry_run": dry_run, "pause_before": pause_before, "pause_after": pause_after}
        changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        with services.threads.locked(self.id):
            services.threads.set_options(self.id, with_changes(self.info.options, **changes))

    def shared_with(self) -> list[str]:
        return self._services.threads.shared_with(self.info.id)

    @type_checked
    def share(self, people: list[str]) -> None:
        """Set who else may read this thread, by email address."""
        self._access.changeable(self.id)
        self._services.threads.share(self.id, {with_changes(self._access, email=email).person.name for email in people})

    def delete(self) -> None:
        """Remove the thread and give its disk space back. Its audit entries stay."""
        self.stop()
        self._services.threads.delete(self.id)
        self._services.audit.add(self._access.person.name, "thread deleted", thread_id=self.id)

    def _moves(self) -> Moves:
        return self._access.moves(self._access.changeable(self.id))

    def _run(self, branch_id: str) -> Run:
        return Run(self._access, self.id, branch_id)


def _name(text: str) -> str:
    if not text.strip():
        raise InvalidInput("A name can't be empty. Type one.")
    return one_line(text, 120)
