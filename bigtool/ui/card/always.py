"""Making a rule from a card. No rule answers a card already shown, so the person decides this call along with it."""

from collections.abc import Callable

import streamlit as st

from bigtool import BigtoolError, Deny, Mock, Workbench
from bigtool.review.decisions import Decision
from bigtool.ui import markup, rule_form
from bigtool.ui.card.choices import Offer


def show(bench: Workbench, key: str, offer: Offer, decide: Callable[[Decision], None]) -> None:
    if offer.tool is None:
        return
    suggested = next(iter(bench.rules.suggestions(offer.tool.id)), None)
    if suggested:
        markup.caption(f"Calls like this were approved {suggested.approvals} times. A rule could allow them.")
    label = "Always allow, deny or mock calls like this"
    fold = st.expander(label, key=f"{key}-always", type="compact", on_change="rerun")
    if not fold.open:
        return
    with fold:
        start = rule_form.like(offer.tool.id, offer.filled.args)
        if suggested and st.toggle("Start from those calls, not from this one", key=f"{key}-suggested"):
            start = suggested.rule
        typed = rule_form.show(bench, f"{key}-rule-{hash(str(start))}", start, offer.call.thread_id)
        keys = typed.keys
        decisions: dict[str, Decision] = {
            "allow": offer.approval,
            "deny": Deny(keys.get("reason", "")),
            "mock": Mock(keys.get("result"), keys.get("error", False)),
        }
        decision = decisions[keys["effect"]]

        def save() -> None:
            offer.checked(decision)
            saved = bench.rules.add(**keys)
            try:
                decide(decision)
            except BigtoolError:
                bench.rules.remove(saved.id)  # both or neither
                raise

        label = f"Save the rule and {decision.kind} this call"
        rule_form.show_saving(typed, key, label, save, "The rule is saved. Rules, under More, lists it.")
