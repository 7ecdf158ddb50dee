"""One pending call: what it is, its arguments, and the choices."""

from dataclasses import dataclass
from typing import Any, Literal

import streamlit as st

from bigtool import Answer, Approve, BigtoolError, Deny, InvalidInput, Mock, Reuse, Workbench
from bigtool.catalog.tool import Tool
from bigtool.review.calls import Call
from bigtool.review.decisions import Decision
from bigtool.text import as_text, problems_text, to_json
from bigtool.ui import markup, notices, place, rule_form
from bigtool.ui.card import context, form
from bigtool.ui.typed import loose_value
from bigtool.workbench import Thread


def show(bench: Workbench, thread: Thread, call: Call, *, follow: bool = True) -> Decision | None:
    """Returns what a decision on several calls at once makes of this one, or None if it needs its own."""
    with st.container(border=True, key=f"card-{call.number}"):
        card = _Card(bench, thread, call, follow)
        if call.card.form != "question":
            return card.tool_call()
        card.question()
        return None


@dataclass
class _Card:
    bench: Workbench
    thread: Thread
    call: Call
    follow: bool

    @property
    def key(self) -> str:
        """A click counts only for the call as it was shown: an uncertain call is a new question."""
        return f"call-{self.call.number}-{self.call.audit_id}"

    def tool_call(self) -> Decision | None:
        call, tool = self.call, self._chosen_tool()
        form_key, can_decide = f"{self.key}-{tool.id if tool else ''}", self.thread.can_decide
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            context.show_heading(call, tool)
            form.json_switch(form_key)
        context.show_notes(call, tool)
        schema = tool.parameters if tool else {}
        other = tool is not None and tool.id != call.tool_id
        args = (
            {name: v for name, v in call.args.items() if name in schema.get("properties", {})} if other else call.args
        )
        locked = not can_decide or "edit" not in call.card.choices
        filled = form.show(form_key, schema, args, locked=locked)
        context.show_effect(tool, filled)
        if not can_decide:
            markup.caption("Only the thread's owner or an approver can decide this call.")
            return None
        edited = other or to_json(sorted(filled.args.items())) != to_json(sorted(call.args.items()))
        approval = Approve(filled.args, tool.id if other and tool else None) if edited else Approve()
        recorded = None if edited else call.recorded
        first = self._choices(tool, approval, filled, recorded)
        if tool and call.status == "waiting" and self.thread.can_change:
            self._always(tool, approval, filled)
        return None if call.status == "uncertain" or filled.problems else first

    def question(self) -> None:
        markup.show(markup.row(markup.icon("help"), markup.tag("strong", "", "The graph asks")))
        value, schema = self.call.args["value"], self.call.card.answer_schema or {}
        markup.show(markup.text(value) if isinstance(value, str) else markup.code(to_json(value, indent=2)))
        locked = not self.thread.can_decide
        button: dict[str, Any] = {"type": "primary", "icon": ":material/send:", "disabled": locked}
        answer: Any
        if schema.get("properties"):
            answer = form.show(self.key, schema, {}, locked=locked).args
            sent = st.button("Answer", key=f"{self.key}-answer", **button)
        else:
            with st.form(f"{self.key}-answer", border=False):
                typed = st.text_input("Your answer", placeholder="Text, or JSON such as true or 3", disabled=locked)
                answer = typed if schema.get("type") == "string" else loose_value(typed)
                sent = st.form_submit_button("Answer", **button)
        if sent:
            with notices.attempt():
                self._decide(Answer(answer))

    def _choices(
        self, tool: Tool | None, approval: Approve, filled: form.Filled, recorded: Call | None
    ) -> Decision | None:
        """The row of buttons. Returns the choice that it offers first."""
        choices, uncertain = self.call.card.choices, self.call.status == "uncertain"
        can_reuse = "reuse" in choices and recorded is not None and recorded.result is not None
        can_run = bool({"approve", "edit"} & set(choices)) and tool is not None and not tool.cannot_run
        can_run = can_run and not self.thread.info.options.dry_run
        again = uncertain or recorded is not None
        label = "Run again" if again else "Approve" if approval == Approve() else "Approve as edited"
        buttons, errors = st.container(horizontal=True), st.container()
        chosen: Decision | None = None
        with buttons:
            if can_reuse and st.button(
                "Use the recorded result", key=f"{self.key}-reuse", type="primary", icon=":material/history:"
            ):
                chosen = Reuse()
            if can_run and st.button(
                label,
                key=f"{self.key}-approve",
                type="secondary" if again else "primary",
                icon=":material/replay:" if again else ":material/check:",
            ):
                chosen = approval
            if "deny" in choices:
                chosen = deny_button(self.key, "Mark as failed" if uncertain else "Deny") or chosen
            if "mock" in choices:
                chosen = mock_button(self.key, self._mock_label(), first=not (can_run or can_reuse)) or chosen
            if "edit" in choices:
                self._edit_button()
        if chosen:
            with notices.attempt(errors_in=errors):
                self._decide(_valid(chosen, filled))
        return Reuse() if can_reuse else approval if can_run and not again else None

    def _mock_label(self) -> str:
        if self.call.card.form != "gate":
            return "Respond"
        return "Supply the result" if self.call.status == "uncertain" else "Mock"

    def _edit_button(self) -> None:
        with st.popover("Edit", icon=":material/edit:", key=f"{self.key}-edit"):
            markup.caption("Change the arguments right in the card, then approve.")
            if alternatives := self.call.card.alternatives:
                st.selectbox("Or use another tool", [self.call.tool_id, *alternatives], key=f"{self.key}-tool")

    def _chosen_tool(self) -> Tool | None:
        wanted = st.session_state.get(f"{self.key}-tool", self.call.tool_id)
        return self.bench.inbox.tool(self.call) if wanted == self.call.tool_id else self.bench.catalog.tool(wanted)

    def _always(self, tool: Tool, approval: Approve, filled: form.Filled) -> None:
        suggested = next(iter(self.bench.rules.suggestions(tool.id)), None)
        label = "Always allow, deny or mock calls like this"
        if suggested:
            markup.caption(f"Calls like this were approved {suggested.approvals} times. A rule could allow them.")
        fold = st.expander(label, key=f"{self.key}-always", type="compact", on_change="rerun")
        if not fold.open:
            return
        with fold:
            start = suggested.rule if suggested else rule_form.like(tool.id, filled.args)
            keys = rule_form.show(self.bench, f"{self.key}-rule", start, self.thread.id)
            if keys is None:
                return
            decisions: dict[str, tuple[str, Decision]] = {
                "allow": ("approve", approval),
                "deny": ("deny", Deny(keys.get("reason", ""))),
                "mock": ("mock", Mock(as_text(keys.get("result")), keys.get("error", False))),
            }
            verb, decision = decisions[keys["effect"]]
            if st.button(f"Save the rule and {verb} this call", key=f"{self.key}-save", icon=":material/rule:"):
                with notices.attempt("The rule is saved. Rules, under More, lists it."):
                    _valid(decision, filled)
                    saved = self.bench.rules.add(**keys)
                    try:
                        self._decide(decision)
                    except BigtoolError:
                        self.bench.rules.remove(saved.id)  # both or neither
                        raise

    def _decide(self, decision: Decision) -> None:
        run = self.thread.decide(self.call.step_id, {self.call.id: decision}, shown=[self.call])
        st.session_state.setdefault("decided_here", set()).add(self.call.number)
        if self.follow:
            place.follow(self.thread, run)


def deny_button(key: str, label: str) -> Deny | None:
    with st.popover(label, icon=":material/block:", key=f"{key}-deny"), st.form(f"{key}-denial", border=False):
        reason = st.text_input("Reason", placeholder="Optional. The model reads it.")
        return Deny(reason) if st.form_submit_button(f"{label} now", type="primary") else None


def mock_button(key: str, label: str, *, first: bool = False) -> Mock | None:
    kind: Literal["primary", "secondary"] = "primary" if first else "secondary"
    popover = st.popover(label, icon=":material/theater_comedy:", key=f"{key}-mock", type=kind)
    with popover, st.form(f"{key}-mocked", border=False):
        result = st.text_area("Result", placeholder="Nothing runs. The model gets this as the tool's result.")
        is_error = st.checkbox("As an error")
        return Mock(result, is_error) if st.form_submit_button("Use this result", type="primary") else None


def _valid(decision: Decision, filled: form.Filled) -> Decision:
    if isinstance(decision, Approve) and filled.problems:
        raise InvalidInput(f"Nothing ran. Correct the arguments first: {problems_text(filled.problems)}")
    return decision


def is_deniable(call: Call) -> bool:
    """Along with others. An uncertain call needs a look of its own."""
    return call.status == "waiting" and "deny" in call.card.choices
