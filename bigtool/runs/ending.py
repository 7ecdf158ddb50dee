"""How a run leaves its branch, whether it ended by itself or its process died."""

from contextlib import suppress

from bigtool.errors import NotFound
from bigtool.runs.services import Services
from bigtool.storage.leases import Lease
from bigtool.storage.threads import Status

STOPPED = "Stopped. Continue to go on from here."
AT_BREAKPOINT = "Paused at a breakpoint. Continue to go on."
DIED = "The process that ran this has ended. Continue to go on from here."
NODE_MAY_REPEAT = "The node that was running starts again, and may repeat what it had done."
IN_FLIGHT = "It started, and its run ended before it reported back."


def end_run(services: Services, lease: Lease, status: Status, cause: str | None) -> None:
    """Calls in flight become uncertain, and calls that need a person outrank the status given."""
    with suppress(NotFound), services.threads.locked(lease.thread_id):  # the thread may have been deleted
        branch = services.threads.branch(lease.branch_id)
        if branch.run_id != lease.run_id:
            return
        if branch.head_id and services.steps.get(branch.thread_id, branch.head_id).branch_id != branch.id:
            services.threads.remove_branch(branch.id)  # a fork that never got a step of its own
            return
        if status == "failed" and branch.head_id and cause:
            services.steps.note_error(branch.head_id, cause)
        for call in services.ledger.open_on(branch.id):
            services.ledger.doubt(call, IN_FLIGHT)
        pending = {call.status for call in services.ledger.open_on(branch.id) if call.pending}
        if pending:
            cause = cause if status == "failed" else None
            status = "uncertain" if "uncertain" in pending else "waiting"
        services.leases.release(lease, status, cause)
