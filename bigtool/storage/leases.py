"""A run holds its branch by a lease, which it renews. Every write of the run checks that it still holds it."""

from collections.abc import Collection
from dataclasses import dataclass

from bigtool.errors import BigtoolError, Busy
from bigtool.storage.database import Database, slots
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
            f"""UPDATE branches SET status = 'running', run_id = ?, heartbeat_at = {self._database.now}, stopping = 0,
            cause = NULL WHERE id = ? AND status <> 'running'""",
            *(lease.run_id, branch.id),
        ):
            raise Busy("A run is under way on this branch. Wait for it, or stop it.")
        return lease

    def renew(self, leases: Collection[Lease]) -> None:
        sql = f"UPDATE branches SET heartbeat_at = {self._database.now} WHERE {_among(leases)}"
        self._database.execute(sql, *(lease.run_id for lease in leases))

    def show(self, lease: Lease, live_text: str) -> None:
        self._database.update("branches", lease.where, live_text=live_text)

    def lost(self, leases: Collection[Lease]) -> list[Lease]:
        """Those whose runs may not go on."""
        sql = f"SELECT run_id FROM branches WHERE stopping = 0 AND {_among(leases)}"
        held = {row["run_id"] for row in self._database.rows(sql, *(lease.run_id for lease in leases))}
        return [lease for lease in leases if lease.run_id not in held]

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
        sql = f"""UPDATE branches SET heartbeat_at = {self._database.now}
            WHERE id = ? AND run_id = ? AND heartbeat_at IS NULL"""
        return bool(self._database.execute(sql, lease.branch_id, lease.run_id))

    def release(self, lease: Lease, status: Status, cause: str | None) -> bool:
        ended = {"run_id": None, "heartbeat_at": None, "live_text": None, "stopping": 0}
        return bool(self._database.update("branches", lease.where, status=status, cause=cause, **ended))

    def running_branches(self) -> set[str]:
        return {row["id"] for row in self._database.rows("SELECT id FROM branches WHERE status = 'running'")}

    def expired(self) -> list[Branch]:
        sql = f"SELECT * FROM branches WHERE status = 'running' AND heartbeat_at < {self._database.now} - ?"
        return [as_branch(row) for row in self._database.rows(sql, DEAD_AFTER_SECONDS)]


def _among(leases: Collection[Lease]) -> str:
    return f"status = 'running' AND run_id IN ({slots(leases)})"


def lease_of(branch: Branch) -> Lease:
    return Lease(branch.thread_id, branch.id, branch.run_id or "")
