"""The handle on a run."""

import math
import time
from contextlib import suppress

from bigtool.errors import Busy
from bigtool.history.step import Step
from bigtool.storage.database import DatabaseAway
from bigtool.workbench.access import Access
from bigtool.workbench.arguments import type_checked
from bigtool.workbench.history import History

LOOK_SECONDS = 5


class Run:
    def __init__(self, access: Access, thread_id: str, branch_id: str) -> None:
        self.branch_id = branch_id
        self._access = access
        self._history = History(access, thread_id)
        self._last: Step | None = None

    @type_checked
    def wait(self, timeout: float | None = None) -> Step:
        """The run's last step, once it has ended in any way. Raises Busy if that takes longer than `timeout`."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while self._last is None:
            with suppress(DatabaseAway):
                branch = self._access.services.threads.branch(self.branch_id)
                if branch.status != "running":
                    self._last = self._history.head(branch)
                    break
            if (left := deadline - time.monotonic()) <= 0:
                raise Busy(f"The run is still going after {timeout:g} seconds. Wait again, or stop it.")
            self._access.host.wait_a_moment(self.branch_id, min(left, LOOK_SECONDS))
        return self._last
