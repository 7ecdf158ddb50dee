"""Where decisions are made: by a rule when a call is proposed, or later by a person. Callers hold the thread's lock."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from bigtool.catalog.catalog import Catalog
from bigtool.catalog.schemas import argument_problems
from bigtool.catalog.tool import Arguments, Tool
from bigtool.errors import AlreadyDecided, Forbidden, InvalidInput
from bigtool.review.audit import DRY_RUN, RULE
from bigtool.review.calls import Call, Card, Proposal
from bigtool.review.decisions import PAST_TENSE, Answer, Approve, Choice, Decision, Deny, Mock, Reuse
from bigtool.review.ledger import Ledger
from bigtool.review.rulebook import Rulebook, Verdict
from bigtool.settings import Settings
from bigtool.storage.threads import Branch, ThreadInfo
from bigtool.text import problems_text

LARGEST_DECISION = 10_000_000  # characters of JSON
DEEPEST_DECISION = 100


class Desk:
    def __init__(self, settings: Settings, catalog: Catalog, ledger: Ledger, rulebook: Rulebook) -> None:
        self._settings = settings
        self._catalog = catalog
        self._ledger = ledger
        self._rulebook = rulebook

    def tool_of(self, call: Call) -> Tool | None:
        """None when the tool has left the catalog."""
        if call.card.parameters is None:
            return self._catalog.get(call.tool_id)
        return Tool(
            call.tool_id, call.tool_id.partition("/")[0], call.name, call.card.description, call.card.parameters
        )

    def receive(self, thread: ThreadInfo, branch: Branch, step_id: str, proposal: Proposal) -> None:
        """Record a new call. This is the only moment at which rules speak, so none answers a card already shown."""
        asks = proposal.card.form == "question"
        verdict = Verdict("ask") if asks else self._rulebook.verdict(thread.id, proposal.tool, proposal.args)
        if verdict.effect == "allow" and (doubt := self._why_not_allowed(thread, branch, proposal)):
            verdict = Verdict("ask", note=doubt)
        card = replace(proposal.card, note=verdict.note, change=verdict.change, second_person=verdict.second_person)
        call = self._ledger.with_recorded(self._ledger.propose(branch, step_id, replace(proposal, card=card)))
        decision = _decision_of(verdict)
        if thread.options.dry_run and verdict.effect != "deny" and call.recorded and call.recorded.result:
            self._ledger.decide(call, Reuse(), DRY_RUN)
        elif decision and decision.kind in card.choices:
            self._ledger.decide(call, decision, RULE, rule=str(verdict.saved))

    def decide(self, thread: ThreadInfo, calls: list[Call], decisions: Mapping[str, Decision], actor: str) -> None:
        """Record a person's decisions on some of the pending calls. The caller's transaction makes it all or none."""
        for call in calls:
            if call.id in decisions:
                decision = _checked(call, decisions[call.id])
                edit = self._check_approval(thread, call, decision, actor) if isinstance(decision, Approve) else None
                _require_choice(call, "edit" if edit else decision.kind)
                self._ledger.decide(call, Approve() if isinstance(decision, Approve) else decision, actor, edit=edit)

    def _why_not_allowed(self, thread: ThreadInfo, branch: Branch, proposal: Proposal) -> str | None:
        limit = self._settings.file.limits.rule_calls_per_turn
        if thread.options.dry_run:
            return "This is a dry run, so nothing executes. Give a mock."
        if self._ledger.is_replay(branch, proposal.tool, proposal.args):
            return "A rule allows this call, but it has already run on another branch."
        if self._ledger.denied_by_a_person(branch, proposal.tool, proposal.args):
            return "A rule allows this call, but a person has just denied it."
        if self._ledger.allowed_by_rules(branch) >= limit:
            return f"Rules have allowed {limit} calls in this turn, which is the limit."
        if argument_problems(proposal.tool.parameters, proposal.args):
            return "A rule allows this call, but its arguments are incomplete."
        return proposal.tool.cannot_run

    def _check_approval(self, thread: ThreadInfo, call: Call, approval: Approve, actor: str) -> Proposal | None:
        """Returns the call as it will run, if the person changed it."""
        if thread.options.dry_run:
            raise InvalidInput("This thread is a dry run, so nothing executes. Mock the call, or end the dry run.")
        tool = self._chosen_tool(call, approval.tool)
        args = call.args if approval.args is None else approval.args
        if tool.cannot_run:
            raise InvalidInput(f"{tool.name} can't run. {tool.cannot_run}")
        if problems := argument_problems(tool.parameters, args):
            raise InvalidInput(f"The arguments for {tool.name} are not valid: {problems_text(problems)}.")
        edited = tool.id != call.tool_id or not _same(args, call.args)
        verdict = self._rulebook.verdict(thread.id, tool, args)
        if edited and verdict.effect == "deny":
            raise Forbidden(f"A rule denies the call as you edited it: {verdict.saved}. Change it, or the rule.")
        if (call.card.second_person or verdict.second_person) and actor == thread.owner:
            raise Forbidden("A rule wants someone other than the thread's owner to approve this call. Ask an approver.")
        return Proposal(call.id, tool, args) if edited else None

    def _chosen_tool(self, call: Call, wanted: str | None) -> Tool:
        if wanted in (None, call.tool_id, call.name):
            if tool := self.tool_of(call):
                return tool
            raise InvalidInput(f"{call.tool_id} is no longer in the catalog. Restore it, or deny or mock the call.")
        for tool in map(self._catalog.get, call.card.alternatives):
            if tool and wanted in (tool.id, tool.alias):
                return tool
        raise InvalidInput(
            f'"{wanted}" is not among the tools found. Choose from: {", ".join(call.card.alternatives)}.'
        )


def already_decided(call: Call) -> AlreadyDecided:
    done = PAST_TENSE[call.decision.kind] if call.decision else "moved on from"
    return AlreadyDecided(
        f"The call to {call.name} was already {done} by {call.rule or call.decided_by or 'its branch'}. "
        "To decide it differently, go back to its step on the timeline."
    )


def require_as_shown(pending: list[Call], shown: Iterable[Call]) -> None:
    """An uncertain call waits where it first did, so a click on its first card must not count as "run again"."""
    decided_as = {call.number: call.audit_id for call in shown}
    for call in pending:
        if decided_as.get(call.number, call.audit_id) != call.audit_id:
            raise AlreadyDecided(
                f"The call to {call.name} was already approved by {call.rule or call.decided_by}, and is now "
                f"{call.status}. Look at it again, then decide."
            )


def _decision_of(verdict: Verdict) -> Decision | None:
    if verdict.saved is None:
        return None
    rule = verdict.saved.rule
    decisions: dict[str, Decision] = {
        "allow": Approve(),
        "deny": Deny(rule.reason),
        "mock": Mock(rule.result, rule.error),
    }
    return decisions[rule.effect]


def _checked(call: Call, decision: Decision) -> Decision:
    if not isinstance(decision, Decision):
        raise InvalidInput(f"{decision!r:.80} is not a decision. Use Approve(), Deny(), Mock(), Reuse() or Answer().")
    check_plain_data(vars(decision))
    if isinstance(decision, Approve) and not isinstance(decision.args, dict | None):
        raise InvalidInput("The arguments must be a JSON object: names with their values.")
    if isinstance(decision, Mock) and not isinstance(decision.error, bool):
        raise InvalidInput('A mock\'s error is True or False. Write Mock("what went wrong", error=True).')
    if isinstance(decision, Deny) and not isinstance(decision.reason, str):
        raise InvalidInput("The reason for a denial must be text.")
    if isinstance(decision, Reuse) and not (call.recorded and call.recorded.result):
        raise InvalidInput(f"No result is recorded for this call to {call.name}. Approve, deny or mock it.")
    if isinstance(decision, Mock) and call.card.form == "question":
        decision = Answer(decision.result)
    if isinstance(decision, Answer):
        _check_answer(call.card, decision.value)
    return decision


def _check_answer(card: Card, value: Any) -> None:
    schema = card.answer_schema or {}
    wrapped = {"type": "object", "properties": {"answer": schema}, "$defs": schema.get("$defs", {})}
    if problems := argument_problems(wrapped, {"answer": value}):
        raise InvalidInput(f"The graph won't take that: {problems_text(problems)}.")


def _require_choice(call: Call, choice: Choice) -> None:
    if choice not in call.card.choices:
        raise InvalidInput(f'This call does not allow "{choice}". It allows: {", ".join(call.card.choices)}.')


def check_plain_data(value: Any) -> None:
    try:
        size = len(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"That can't be written as JSON: {error}. Use text, numbers, lists and objects.") from None
    level = [value]
    for _ in range(DEEPEST_DECISION):
        level = [
            item
            for parent in level
            if isinstance(parent, dict | list)
            for item in (parent.values() if isinstance(parent, dict) else parent)
        ]
    if size > LARGEST_DECISION or level:
        raise InvalidInput(f"That is over 10 MB, or nested more than {DEEPEST_DECISION} deep. Make it smaller.")


def _same(one: Arguments, other: Arguments) -> bool:
    """Stricter than ==, to which True is 1."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
