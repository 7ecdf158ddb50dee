"""What a thread should hold, worked out in memory with no part of bigtool.

The model refunds each order that a message names, and then says "Done". A message is (type, content).
"""

from dataclasses import dataclass, field

DONE = ("ai", "Done")
REFUSED = ("tool", "error")


@dataclass
class Call:
    id: str
    order: str
    by: str | None = None
    result: tuple | None = None  # once it is decided
    approved: bool = False
    ran: bool = False


@dataclass
class Branch:
    messages: list
    head: str | None = None
    waiting: list = field(default_factory=list)  # the calls at its head
    finished: list = field(default_factory=list)


def open_calls(messages):
    replies = [at for at, (kind, _) in enumerate(messages) if kind != "tool"]
    kind, orders = messages[replies[-1]] if replies else DONE
    made = list(enumerate(orders)) if kind == "calls" else []
    return [Call(f"call_{number}", order) for number, order in made[len(messages) - 1 - replies[-1] :]] if made else []


def refunded(order):
    return ("tool", f"refunded 10 on {order}")


class Expected:
    """Each move returns the states that it writes, one for each step."""

    def __init__(self):
        self.branches = [Branch([])]
        self.rules = {}  # by id: (effect, order), where None stands for every order

    def executions(self):
        return [(call.order, call.by) for branch in self.branches for call in branch.finished if call.ran]

    def effect(self, order):
        effects = {effect for effect, its_order in self.rules.values() if its_order in (None, order)}
        return next((effect for effect in ("deny", "ask", "mock", "allow") if effect in effects), "ask")

    def send(self, branch, text):
        results = [REFUSED if call.approved or not call.result else call.result for call in branch.waiting]
        branch.waiting = []
        return self._go_on(branch, [*branch.messages, *results, ("human", text)])

    def fork(self, messages):
        self.branches.append(Branch([]))
        return self._go_on(self.branches[-1], messages)

    def decide(self, branch, call, kind, by, order=None):
        call.by, call.order, call.approved = by, order or call.order, kind == "allow"
        call.result = {"deny": REFUSED, "mock": ("tool", "mocked")}.get(kind, refunded(call.order))
        if not all(other.result for other in branch.waiting):
            return []
        for other in branch.waiting:
            other.ran = other.approved
        results = [other.result for other in branch.waiting]
        branch.finished, branch.waiting = [*branch.finished, *branch.waiting], []
        return self._go_on(branch, [*branch.messages, *results])

    def _go_on(self, branch, messages):
        branch.messages, branch.waiting = messages, open_calls(messages)
        kind, content = messages[-1]
        if kind == "human":
            return [messages, *self._go_on(branch, [*messages, ("calls", content.split()[1:])])]
        if kind == "tool" and not branch.waiting:
            return [messages, *self._go_on(branch, [*messages, DONE])]
        states = [messages]
        for call in list(branch.waiting):
            effect = self.effect(call.order)
            if effect != "ask" and not (effect == "allow" and self._ran_elsewhere(branch, call.order)):
                states += self.decide(branch, call, effect, "rule")
        return states

    def _ran_elsewhere(self, branch, order):
        def times(one):
            return sum(call.approved and call.order == order for call in [*one.finished, *one.waiting])

        return sum(times(other) for other in self.branches if other is not branch) > times(branch)
