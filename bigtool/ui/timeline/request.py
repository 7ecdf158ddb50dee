"""The request that the model got."""

from bigtool.history.step import Step
from bigtool.history.transcript import message_lines
from bigtool.text import to_json
from bigtool.ui import markup
from bigtool.ui.place import Place

_FOR_PEOPLE_ONLY = ("Tools found", "Decision")


def show(here: Place, step: Step) -> None:
    sent = here.thread.history.request(step.id)
    if sent is None:
        markup.caption("The tool agent's model made no request at this step. Select a step at which it replied.")
        return
    lines = [line for message in sent.messages for line in message_lines(message) if line.label not in _FOR_PEOPLE_ONLY]
    markup.show(
        markup.muted(f"Model: {sent.model}. Rebuilt from the record, with the tools as they are defined today."),
        markup.table(["Who", "Message"], [(line.label, markup.text(line.text)) for line in lines], "labelled"),
        markup.folded(
            markup.muted(markup.counted(len(sent.tools), "tool")), markup.code(to_json(sent.tools, indent=2))
        ),
    )
