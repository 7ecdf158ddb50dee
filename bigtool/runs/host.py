"""Carries out runs in this process, keeps their leases alive, and clears up after processes that died."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field

from bigtool import background, secrets
from bigtool.agents.roster import SHIPPED
from bigtool.errors import NotFound
from bigtool.runs.ending import DIED, NODE_MAY_REPEAT, STOPPED, end_run
from bigtool.runs.runner import Runner
from bigtool.runs.services import Services
from bigtool.storage.leases import RENEW_SECONDS, Lease, lease_of
from bigtool.storage.threads import Branch
from bigtool.text import error_text

TICK_SECONDS = 0.15  # how often streamed text is stored, and Stop is looked for
IDLE_SECONDS = 1

log = logging.getLogger(__name__)


@dataclass
class _Hosted:
    runner: Runner
    stop: threading.Event = field(default_factory=threading.Event)
    task: asyncio.Task[None] | None = None
    renewed_at: float = field(default_factory=time.monotonic)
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
        self._futures: dict[str, Future[None]] = {}  # by branch id
        self._closed = False
        self._wake = threading.Event()
        self._keeper = threading.Thread(target=self._keep, name="bigtool-leases", daemon=True)
        self._keeper.start()

    def start(self, lease: Lease) -> None:
        if self._enqueue is None:
            self.carry_out(lease)
            return
        with self._services.database.transaction():
            self._services.leases.offer(lease)
            self._enqueue(lease)

    def carry_out(self, lease: Lease) -> Future[None]:
        hosted = self._hosted[lease] = _Hosted(Runner(self._services, lease))
        future = self._futures[lease.branch_id] = background.submit("runs", self._run(hosted))
        self._wake.set()
        return future

    def wait_a_moment(self, branch_id: str, seconds: float) -> None:
        """Returns early when a run of this process ends on the branch."""
        future = self._futures.get(branch_id)
        if future and not future.done():
            wait([future], seconds)
        else:
            time.sleep(seconds)

    def stop(self, branch: Branch) -> None:
        services, lease = self._services, lease_of(branch)
        with services.threads.locked(branch.thread_id):
            services.database.update("branches", lease.where, stopping=1)
            if services.leases.claim(lease):  # no worker had taken it yet
                end_run(services, lease, "stopped", STOPPED)
        if hosted := self._hosted.get(lease):
            hosted.cancel()

    def close(self) -> None:
        for hosted in list(self._hosted.values()):
            hosted.cancel()
        wait(list(self._futures.values()), timeout=10)
        self._closed = True
        self._wake.set()
        self._keeper.join(timeout=5)

    async def _run(self, hosted: _Hosted) -> None:
        hosted.task = task = asyncio.current_task()
        if task and hosted.stop.is_set():
            task.cancel()
        lease = hosted.runner.lease
        try:
            await hosted.runner.run()
        except Exception as error:
            log.warning("A run's end was not recorded, so it will count as dead: %s", secrets.hide(error_text(error)))
        finally:
            del self._hosted[lease]
            if all(other.branch_id != lease.branch_id for other in list(self._hosted)):
                self._futures.pop(lease.branch_id, None)

    def _keep(self) -> None:
        swept_at = 0.0
        while not self._closed:
            try:
                for hosted in list(self._hosted.values()):
                    self._tend(hosted)
                if time.monotonic() - swept_at >= IDLE_SECONDS:
                    swept_at = time.monotonic()
                    self._sweep()
            except Exception as error:  # the database may be restarting
                log.warning("Can't renew the leases for now: %s", secrets.hide(error_text(error)))
            if self._hosted:
                time.sleep(TICK_SECONDS)
            else:
                self._wake.wait(IDLE_SECONDS)
                self._wake.clear()

    def _tend(self, hosted: _Hosted) -> None:
        lease, text = hosted.runner.lease, hosted.runner.live_text
        if text != hosted.stored_text or time.monotonic() - hosted.renewed_at >= RENEW_SECONDS:
            self._services.leases.renew(lease, secrets.hide(text))
            hosted.stored_text, hosted.renewed_at = text, time.monotonic()
        if not self._services.leases.may_go_on(lease):
            hosted.cancel()

    def _sweep(self) -> None:
        for branch in self._services.leases.expired():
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
