"""Carries out runs in this process, keeps their leases alive, and clears up after processes that died."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from bigtool import background, secrets
from bigtool.agents.roster import SHIPPED
from bigtool.errors import NotFound
from bigtool.runs.ending import DIED, NODE_MAY_REPEAT, STOPPED, end_run
from bigtool.runs.runner import Runner
from bigtool.runs.services import Services
from bigtool.runs.watch import Watch
from bigtool.storage.leases import RENEW_SECONDS, Lease, lease_of
from bigtool.storage.threads import Branch
from bigtool.text import error_text

TICK_SECONDS = 0.15  # how often streamed text is stored, and Stop is looked for
SWEEP_SECONDS = 1
GRACE_SECONDS = 5

log = logging.getLogger(__name__)


@dataclass
class _Hosted:
    runner: Runner
    stop: threading.Event = field(default_factory=threading.Event)
    task: asyncio.Task[None] | None = None
    ended: Future[None] = field(default_factory=Future)
    stored_text: str = ""

    def cancel(self) -> None:
        if not self.stop.is_set():
            self.stop.set()
            if self.task:
                self.task.get_loop().call_soon_threadsafe(self.task.cancel)


class Host:
    """`enqueue` hands a run to the workers, inside the caller's transaction. Without it, runs are carried out here."""

    def __init__(self, services: Services, enqueue: Callable[[Lease], None] | None = None) -> None:
        self._services = services
        self._enqueue = enqueue
        self._hosted: dict[Lease, _Hosted] = {}
        self._watch = Watch(services.leases)
        self._closed = threading.Event()
        self._has_runs = threading.Event()
        # Two threads, so that a sweep which waits for a lock can't let our own leases run out.
        self._keepers = [background.in_thread(self._tend), background.in_thread(self._sweep)]

    def start(self, lease: Lease) -> None:
        if self._enqueue is None:
            self.carry_out(lease)
            return
        with self._services.database.transaction():
            self._services.leases.offer(lease)
            self._enqueue(lease)

    def carry_out(self, lease: Lease) -> Future[None]:
        hosted = self._hosted[lease] = _Hosted(Runner(self._services, lease))
        hosted.ended.set_running_or_notify_cancel()
        background.submit("runs", self._run(hosted))
        self._has_runs.set()
        return hosted.ended

    def wait_a_moment(self, branch_id: str, seconds: float) -> None:
        """Returns early when the branch's run ends."""
        if ends := [hosted.ended for lease, hosted in dict(self._hosted).items() if lease.branch_id == branch_id]:
            wait(ends, seconds)
        else:
            self._watch.wait(branch_id, seconds)

    def stop(self, branch: Branch) -> None:
        services, lease = self._services, lease_of(branch)
        with services.threads.locked(branch.thread_id):
            services.database.update("branches", lease.where, stopping=1)
            if services.leases.claim(lease):  # no worker had taken it yet
                end_run(services, lease, "stopped", STOPPED)
        if hosted := self._hosted.get(lease):
            hosted.cancel()

    def close(self) -> None:
        runs = list(self._hosted.values())
        for hosted in runs:
            hosted.cancel()
        wait([hosted.ended for hosted in runs], timeout=10)
        self._closed.set()
        self._has_runs.set()
        wait(self._keepers, timeout=5)

    async def _run(self, hosted: _Hosted) -> None:
        hosted.task = task = asyncio.current_task()
        if task and hosted.stop.is_set():
            task.cancel()
        try:
            with _logged("A run's end was not recorded, so it will count as dead"):
                await hosted.runner.run()
        finally:
            del self._hosted[hosted.runner.lease]
            hosted.ended.set_result(None)

    def _tend(self) -> None:
        renewed_at = 0.0
        while not self._closed.is_set():
            self._has_runs.clear()
            if not (runs := dict(self._hosted)):
                self._has_runs.wait(SWEEP_SECONDS)
                continue
            with _logged("Can't renew the leases for now"):
                leases = self._services.leases
                if time.monotonic() - renewed_at >= RENEW_SECONDS:
                    leases.renew(runs)
                    renewed_at = time.monotonic()
                for lease in leases.lost(runs):
                    runs[lease].cancel()
                for lease, hosted in runs.items():
                    if (text := hosted.runner.live_text) != hosted.stored_text:
                        leases.show(lease, secrets.hide(text))
                        hosted.stored_text = text
            self._closed.wait(TICK_SECONDS)

    def _sweep(self) -> None:
        heard_at, trusting_until = time.time(), 0.0
        while not self._closed.is_set():
            with _logged("Can't look for dead runs for now"):
                expired = self._services.leases.expired()
                # After an outage, or a laptop's sleep, every lease looks old. The living get time to renew theirs.
                if time.time() - heard_at > GRACE_SECONDS:
                    trusting_until = time.time() + GRACE_SECONDS
                if time.time() >= trusting_until:
                    self._clear_up(expired)
                self._services.follow_reloads()
                heard_at = time.time()
            self._closed.wait(SWEEP_SECONDS)

    def _clear_up(self, expired: list[Branch]) -> None:
        for branch in expired:
            if lease_of(branch) not in self._hosted:
                with suppress(NotFound), self._services.threads.locked(branch.thread_id):
                    if self._services.threads.branch(branch.id) == branch:  # no sign of life meanwhile
                        self._recover(branch)

    def _recover(self, dead: Branch) -> None:
        """With workers a shipped graph goes on elsewhere, since only the gate acts. A user's graph waits for them."""
        services = self._services
        shipped = services.threads.get(dead.thread_id).agent in SHIPPED
        end_run(services, lease_of(dead), "stopped", DIED if shipped else f"{DIED} {NODE_MAY_REPEAT}")
        if self._enqueue and shipped and not dead.stopping:
            for branch in services.threads.branches(dead.thread_id):
                if branch.id == dead.id and branch.status == "stopped" and branch.head_id:
                    self.start(services.leases.take(branch))


@contextmanager
def _logged(trouble: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the database may be restarting
        log.warning("%s: %s", trouble, secrets.hide(error_text(error)))
