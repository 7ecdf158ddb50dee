"""The handle on a run."""

import time

from bigtool.errors import Busy
from bigtool.history.step import Step
from bigtool.workbench.access import Access
from bigtool.workbench.history import History


class Run:
    def __init__(self, access: Access, thread_id: str, branch_id: str) -> None:
        self.branch_id = branch_id
        self._access = access
        self._history = History(access, thread_id)
        self._last: Step | None = None

    def wait(self, timeout: float | None = None) -> Step:
        """The run's last step, once it has ended in any way. Raises Busy if that takes longer than `timeout`."""
        began = time.monotonic()
        while self._last is None:
            waited = time.monotonic() - began
            try:
                branch = self._access.services.threads.branch(self.branch_id)
                if branch.status != "running":
                    self._last = self._history.head(branch)
                    break
            except Exception as error:
                if not self._access.services.database.is_outage(error):
                    raise
            if timeout is not None and waited >= timeout:
                raise Busy(f"The run is still going after {timeout:g} seconds. Wait again, or stop it.")
            self._access.host.wait_a_moment(self.branch_id, min(0.01 + waited / 10, 0.25))
        return self._last
