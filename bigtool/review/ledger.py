"""The record of every call, on which "nothing runs unasked" and "nothing runs twice" rest.

    waiting -> decided -> running -> finished
                  ^          '-----> uncertain --.
                  '------------------------------'

A call belongs to the step that proposed it. A fork has steps of its own, so it inherits no decision.
Callers hold the thread's lock for each change.
"""

import json
import time
from dataclasses import asdict, replace

from bigtool.catalog.tool import Arguments, Result, Tool
from bigtool.review.audit import Audit
from bigtool.review.calls import Call, Proposal, as_call, fingerprint
from bigtool.review.decisions import Answer, Approve, Decision, Deny, Mock, Reuse, dump_decision
from bigtool.storage.database import Database, like
from bigtool.storage.steps import StepInfo
from bigtool.storage.threads import VISIBLE_TO, Branch
from bigtool.text import as_text, one_line

# Spelled as the partial indexes spell them, so that SQLite uses those.
_OPEN = "calls.status IN ('waiting', 'uncertain', 'decided', 'running')"
_PENDING = "calls.status IN ('waiting', 'uncertain')"

_OUTCOMES = {"deny": "denied", "mock": "mocked", "reuse": "reused"}


class Ledger:
    def __init__(self, database: Database, audit: Audit) -> None:
        self._database = database
        self._audit = audit

    def propose(self, branch: Branch, step_id: str, proposal: Proposal) -> Call:
        self._database.insert(
            "calls",
            thread_id=branch.thread_id,
            branch_id=branch.id,
            step_id=step_id,
            id=proposal.id,
            turn_id=branch.turn_id,
            request=branch.request,
            tool_id=proposal.tool.id,
            name=proposal.tool.name,
            args=json.dumps(proposal.args),
            card=json.dumps(asdict(proposal.card)),
            status="waiting",
            fingerprint=fingerprint(proposal.tool.id, proposal.args),
            created_at=time.time(),
        )
        return self.at_step(step_id)[-1]

    def decide(
        self, call: Call, decision: Decision, actor: str, rule: str | None = None, edit: Proposal | None = None
    ) -> None:
        """Record a decision together with its audit entry. `edit` is the call as a person changed it."""
        final = call
        if edit:
            card = replace(call.card, edited=True)
            final = replace(call, tool_id=edit.tool.id, name=edit.tool.name, args=edit.args, card=card)
        entry_id = self._audit.add(
            actor,
            decision.kind,
            rule=rule,
            thread_id=call.thread_id,
            step_id=call.step_id,
            call_id=call.id,
            tool_id=final.tool_id,
            proposed=call.args,
            final=final.args,
            detail=_detail(call, final, decision),
        )
        if outcome := _OUTCOMES.get(decision.kind):
            self._audit.add_outcome(entry_id, outcome)
        reused = call.recorded.result if isinstance(decision, Reuse) and call.recorded else None
        self._database.update(
            "calls",
            {"number": call.number},
            status="decided",
            decision=dump_decision(decision),
            decided_by=actor,
            rule=rule,
            audit_id=entry_id,
            tool_id=final.tool_id,
            name=final.name,
            args=json.dumps(final.args),
            card=json.dumps(asdict(final.card)),
            fingerprint=fingerprint(final.tool_id, final.args),
            result=reused and json.dumps(asdict(reused)),
        )

    def start(self, call: Call) -> bool:
        """Spend the approval. Of all who try, one succeeds, and only that one may run the tool."""
        return self._move(call, "decided", status="running", started_at=time.time())

    def finish(self, call: Call, result: Result, seconds: float) -> None:
        stored = json.dumps(asdict(result), default=str)
        if self._move(call, "running", status="finished", result=stored, finished_at=time.time()):
            self._audit.add_outcome(call.audit_id, "failed" if result.error else "succeeded", seconds)
        else:  # it was given up on, so a person chooses; the late result is one of the choices
            self._move(call, "uncertain", result=stored, finished_at=time.time())

    def doubt(self, call: Call, why: str) -> None:
        if self._move(call, "running", status="uncertain", card=json.dumps(asdict(replace(call.card, note=why)))):
            self._audit.add_outcome(call.audit_id, "uncertain")

    def close(self, call: Call) -> None:
        """End a decided call without running it."""
        if self._move(call, "decided", status="finished", finished_at=time.time()):
            self._audit.add_outcome(call.audit_id, "not run")

    def hand_over(self, call: Call) -> None:
        """Spend a decision on a user's graph, which acts on it out of our sight."""
        started_at = time.time() if isinstance(call.decision, Approve) else None
        if self._move(call, "decided", status="finished", started_at=started_at, finished_at=time.time()):
            self._audit.add_outcome(call.audit_id, "resumed")

    def ask_again(self, call: Call, why: str) -> None:
        """Void an approval that can't be carried out."""
        card = json.dumps(asdict(replace(call.card, note=why)))
        if self._move(call, "decided", status="waiting", decision=None, rule=None, card=card):
            self._audit.add_outcome(call.audit_id, "not run")

    def at_step(self, step_id: str) -> list[Call]:
        return self._calls("step_id = ?", step_id)

    def numbered(self, number: int) -> Call | None:
        return next(iter(self._calls("number = ?", number)), None)

    def open_on(self, branch_id: str) -> list[Call]:
        return self._calls(f"branch_id = ? AND {_OPEN}", branch_id)

    def pending_on(self, branch_id: str) -> list[Call]:
        return [self.with_recorded(call) for call in self.open_on(branch_id) if call.pending]

    def last_with_id(self, step: StepInfo, call_id: str) -> Call | None:
        """The call of that id which a step's branch had made by then."""
        calls = self._calls(
            "thread_id = ? AND branch_id = ? AND id = ? AND (SELECT number FROM steps WHERE id = step_id) <= ?",
            *(step.thread_id, step.branch_id, call_id, step.number),
        )
        return calls[-1] if calls else None

    def executed(self, thread_id: str) -> list[Call]:
        return self._calls("thread_id = ? AND started_at IS NOT NULL", thread_id)

    def with_recorded(self, call: Call) -> Call:
        """Attach the latest execution of the same call in the thread, preferring one that has a result."""
        same = self._same(call.thread_id, call.fingerprint)
        ran = [other for other in same if other.started_at and (other.result or other.number != call.number)]
        return replace(call, recorded=max(ran, key=lambda other: (bool(other.result), other.number), default=None))

    def is_replay(self, branch: Branch, tool: Tool, args: Arguments) -> bool:
        """Whether other branches have run this call, or are about to, more often than this one has."""
        ran = [
            call.branch_id
            for call in self._same(branch.thread_id, fingerprint(tool.id, args))
            if call.started_at or (call.status == "decided" and isinstance(call.decision, Approve))
        ]
        here = ran.count(branch.id)
        return len(ran) - here > here

    def denied_by_a_person(self, branch: Branch, tool: Tool, args: Arguments) -> bool:
        """In the branch's present turn."""
        same = self._same(branch.thread_id, fingerprint(tool.id, args))
        return any(
            call.turn_id == branch.turn_id and isinstance(call.decision, Deny) and not call.rule for call in same
        )

    def allowed_by_rules(self, branch: Branch) -> int:
        """In the branch's present turn."""
        calls = self._calls("thread_id = ? AND turn_id = ? AND rule IS NOT NULL", branch.thread_id, branch.turn_id)
        return sum(isinstance(call.decision, Approve) for call in calls)

    def inbox(self, visible_to: str | None, limit: int, search: str = "", status: str | None = None) -> list[Call]:
        """Pending calls of all threads, oldest first. `step_id` is the head at which each is decided."""
        where, params = _inbox_filter(visible_to, search, status)
        rows = self._database.rows(f"SELECT calls.*, head_id {where} ORDER BY calls.number LIMIT ?", *params, limit)
        for row in rows:
            row["step_id"] = row.pop("head_id")
        return [self.with_recorded(as_call(row)) for row in rows]

    def inbox_count(self, visible_to: str | None) -> int:
        if visible_to:
            where, params = _inbox_filter(visible_to, "", None)
            return int(self._database.value(f"SELECT COUNT(*) {where}", *params))
        # Few branches run at once, so this is far quicker than looking up the branch of each pending call.
        running = "SELECT id FROM branches WHERE status = 'running'"
        count = f"SELECT COUNT(*) FROM calls WHERE {_PENDING}"
        return int(self._database.value(f"SELECT ({count}) - ({count} AND {_OPEN} AND branch_id IN ({running}))"))

    def _same(self, thread_id: str, fingerprint: str) -> list[Call]:
        return self._calls("thread_id = ? AND fingerprint = ?", thread_id, fingerprint)

    def _calls(self, where: str, *params: object) -> list[Call]:
        rows = self._database.rows(f"SELECT * FROM calls WHERE {where} ORDER BY number", *params)
        return [as_call(row) for row in rows]

    def _move(self, call: Call, expected: str, **columns: object) -> bool:
        where = {"number": call.number, "audit_id": call.audit_id, "status": expected}
        return bool(self._database.update("calls", where, **columns))


def _inbox_filter(visible_to: str | None, search: str, status: str | None) -> tuple[str, list[str]]:
    # CROSS JOIN makes SQLite start from the pending calls, however many threads there are.
    sql = f"""FROM calls CROSS JOIN branches
        WHERE {_PENDING} AND branches.id = calls.branch_id AND branches.status <> 'running'"""
    params = []
    if visible_to:
        sql += f" AND calls.thread_id IN (SELECT id FROM threads WHERE {VISIBLE_TO})"
        params += [visible_to] * 2
    if search:
        sql += " AND (LOWER(tool_id || ' ' || calls.request) LIKE ? ESCAPE '!' OR LOWER(args) LIKE ? ESCAPE '!')"
        params += [like(f"*{text.lower()}*") for text in (search, json.dumps(search)[1:-1])]  # args are escaped JSON
    if status:
        sql += " AND calls.status = ?"
        params.append(status)
    return sql, params


def _detail(call: Call, final: Call, decision: Decision) -> str | None:
    if isinstance(decision, Deny):
        return decision.reason or None
    if isinstance(decision, Mock | Answer):
        return one_line(as_text(decision.result if isinstance(decision, Mock) else decision.value), 500)
    return f"Instead of {call.tool_id}" if final.tool_id != call.tool_id else None
