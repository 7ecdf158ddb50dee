"""A run holds its branch by a lease, which it renews. Every write of the run checks that it still holds it."""

import time
from dataclasses import dataclass

from bigtool.errors import BigtoolError, Busy
from bigtool.storage.database import Database
from bigtool.storage.threads import Branch, Status, as_branch, new_id

RENEW_SECONDS = 2
DEAD_AFTER_SECONDS = 10


class LeaseLost(BigtoolError):
    def __init__(self) -> None:
        super().__init__("This run was stopped, or taken for dead. Open the thread again to see where it stands.")


@dataclass(frozen=True)
class Lease:
    thread_id: str
    branch_id: str
    run_id: str

    @property
    def where(self) -> dict[str, str]:
        return {"id": self.branch_id, "run_id": self.run_id}


class Leases:
    def __init__(self, database: Database) -> None:
        self._database = database

    def take(self, branch: Branch) -> Lease:
        lease = Lease(branch.thread_id, branch.id, new_id())
        if not self._database.execute(
            """UPDATE branches SET status = 'running', run_id = ?, heartbeat_at = ?, stopping = 0, cause = NULL
            WHERE id = ? AND status <> 'running'""",
            *(lease.run_id, time.time(), branch.id),
        ):
            raise Busy("A run is under way on this branch. Wait for it, or stop it.")
        return lease

    def renew(self, lease: Lease, live_text: str | None) -> None:
        self._database.update("branches", lease.where, heartbeat_at=time.time(), live_text=live_text)

    def may_go_on(self, lease: Lease) -> bool:
        sql = "SELECT 1 FROM branches WHERE id = ? AND run_id = ? AND stopping = 0"
        return self._database.row(sql, lease.branch_id, lease.run_id) is not None

    def require(self, lease: Lease) -> None:
        if not self.may_go_on(lease):
            raise LeaseLost

    def offer(self, lease: Lease) -> None:
        """Leave the lease for a worker to claim."""
        self._database.update("branches", lease.where, heartbeat_at=None)

    def claim(self, lease: Lease) -> bool:
        sql = "UPDATE branches SET heartbeat_at = ? WHERE id = ? AND run_id = ? AND heartbeat_at IS NULL"
        return bool(self._database.execute(sql, time.time(), lease.branch_id, lease.run_id))

    def release(self, lease: Lease, status: Status, cause: str | None) -> bool:
        ended = {"run_id": None, "heartbeat_at": None, "live_text": None, "stopping": 0}
        return bool(self._database.update("branches", lease.where, status=status, cause=cause, **ended))

    def expired(self) -> list[Branch]:
        sql = "SELECT * FROM branches WHERE status = 'running' AND heartbeat_at < ?"
        return [as_branch(row) for row in self._database.rows(sql, time.time() - DEAD_AFTER_SECONDS)]


def lease_of(branch: Branch) -> Lease:
    return Lease(branch.thread_id, branch.id, branch.run_id or "")
