"""A folder that the `bigtool` command serves, with a scripted model behind it."""

import os
import subprocess
import sys
from functools import cached_property
from pathlib import Path

from bigtool import Approve
from tests.conftest import OUR_VARIABLES
from tests.support.openai_server import KEY, Reply, call
from tests.support.ports import free_port
from tests.support.project import Project
from tests.support.served import Served
from tests.support.waiting import eventually

BIN = Path(sys.executable).parent


class App(Project):
    def __init__(self, folder):
        super().__init__(folder)
        self.port, self.log = free_port(), folder / "served.log"
        self.url = f"http://localhost:{self.port}"
        self.process = self.model = None

    def __exit__(self, *_):
        super().__exit__()
        self.stop()

    def use_model(self, server):
        self.model = server
        self.set_env(OPENAI_BASE_URL=server.url, OPENAI_API_KEY=KEY)

    def start(self, *command):
        command = command or (BIN / "bigtool", "--no-browser", "--port", self.port)
        environment = {name: value for name, value in os.environ.items() if not name.startswith(OUR_VARIABLES)}
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        eventually(Served(self.process, self.port, self.log).status, 180)

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()

    def crash(self):
        self.process.kill()
        self.process.wait()

    @cached_property
    def bench(self):
        """The same folder through the Python API, to prepare what a test needs and to see what it did."""
        return self.open()

    def waiting(self, request, *calls, bench=None):
        """A thread in which the model has made these calls. The request must find their tools."""
        self.model.script.append(Reply(calls=list(calls)))
        thread = (bench or self.bench).new_thread()
        assert len(thread.send(request).wait().pending) == len(calls)
        return thread

    def asking_weather(self, city, bench=None):
        return self.waiting(f"weather in {city}", call("weather", city=city), bench=bench)

    def flags(self):
        self.bench.catalog.sources()  # picks up what the server has changed
        return self.bench.catalog.flags()

    def ran(self):
        """The arguments of each execution so far."""
        return [execution["args"] for execution in self.executions()]


def decide(thread, decision=None):
    step = thread.latest()
    return thread.decide(step.id, {pending.id: decision or Approve() for pending in step.pending}).wait()
