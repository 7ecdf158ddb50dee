"""Short ways to give a thread a past."""

from langchain_core.messages import AIMessage

from bigtool import Approve
from tests.support.scripted import Scripted, call


def forecaster(**fields):
    """Asks for the weather in whatever follows " in ", then repeats the result. Each reply costs ten tokens."""

    def reply(messages):
        last, usage = messages[-1], {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
        if last.type == "human" and " in " in last.text:
            cities = last.text.partition(" in ")[2].split(" and ")
            return AIMessage("", tool_calls=[call("weather", city=city) for city in cities], usage_metadata=usage)
        return AIMessage(f"It is {last.text}", usage_metadata=usage)

    return Scripted(otherwise=reply, **fields)


def decide_all(thread, step, decision=None):
    assert step.pending, (step.status, step.cause)
    return thread.decide(step.id, {pending.id: decision or Approve() for pending in step.pending}).wait()


def turn(thread, text="weather in Los Angeles"):
    """The pause, and the end that approving leads to."""
    paused = thread.send(text).wait()
    return paused, decide_all(thread, paused)


def texts(step):
    return [message.text for message in step.messages]


def states(thread):
    """Everything that the thread's steps show, to hold against a later look."""
    steps = [thread.step(row.id) for row in thread.timeline()]
    return {step.id: (step.parent_id, step.values, step.next, step.inside) for step in steps}
