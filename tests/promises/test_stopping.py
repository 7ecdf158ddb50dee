"""A run that ends between a node and its routing has not finished that node."""

import threading

from langgraph.graph import START, MessagesState, StateGraph


def test_continue_and_retry_route_again(project):
    entered, release, attempts = threading.Event(), threading.Event(), []

    def route(_):
        attempts.append(len(attempts))
        if len(attempts) == 1:
            entered.set()
            release.wait(60)
        if len(attempts) == 2:
            raise RuntimeError("no route")
        return "second"

    builder = StateGraph(MessagesState).add_edge(START, "first").add_conditional_edges("first", route, ["second"])
    for name in ("first", "second"):
        builder.add_node(name, lambda _, name=name: {"messages": [("ai", name)]})
    bench = project.open()
    bench.add_graph("mine", builder)
    thread = bench.new_thread("mine")

    run = thread.send("go")
    assert entered.wait(60)
    thread.stop()
    stopped = run.wait()
    failed = thread.resume(stopped.id).wait()
    release.set()
    done = thread.resume(failed.id).wait()
    assert [step.status for step in (stopped, failed, done)] == ["stopped", "failed", "done"]
    assert [message.text for message in done.messages] == ["go", "first", "second"]
