"""`bigtool worker`, as processes of their own."""

import subprocess
import sys

from tests.support.waiting import eventually

COMMAND = [sys.executable, "-c", "from bigtool.cli import main; main()"]


class Workers:
    def __init__(self, folder):
        self._folder = folder
        self._logs = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._logs:
            process.kill()
            process.wait()

    def start(self, concurrency=4):
        log = self._folder / f"worker-{len(self._logs)}.log"
        with log.open("w") as output:
            arguments = [*COMMAND, "worker", f"--concurrency={concurrency}"]
            process = subprocess.Popen(arguments, cwd=self._folder, stdout=output, stderr=output)
        self._logs[process] = log
        return process

    def ready(self, process):
        eventually(lambda: "Ready for" in self.log(process) or process.poll() is not None)
        assert process.poll() is None, self.log(process)
        return process

    def log(self, process):
        return self._logs[process].read_text()
