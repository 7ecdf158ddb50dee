"""A user's folder: bigtool.toml, and tools that write down each time they run."""

import json
from contextlib import ExitStack

from bigtool import Workbench

TOOLS = '''
import json
import os
import time
from pathlib import Path

HERE = Path(__file__).parent


def _ran(tool, **args):
    with (HERE / "executions.jsonl").open("a") as log:
        log.write(json.dumps({"tool": tool, "args": args, "pid": os.getpid()}) + "\\n")


def refund(order: str, amount: float = 10) -> str:
    """Refund an order."""
    _ran("refund", order=order, amount=amount)
    return f"refunded {amount} on {order}"


def weather(city: str) -> str:
    """Report the weather in a city."""
    _ran("weather", city=city)
    return f"sunny in {city}"


def explode(reason: str = "boom") -> str:
    """Explode with an error."""
    _ran("explode", reason=reason)
    raise RuntimeError(reason)


def linger(until: str = "release") -> str:
    """Linger until a file of that name appears."""
    _ran("linger", until=until)
    deadline = time.time() + 60
    while not (HERE / until).exists() and time.time() < deadline:
        time.sleep(0.02)
    return "released"
'''


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "bigtool.toml"
        self._open = ExitStack()
        self._team = ""
        (folder / "shop.py").write_text(TOOLS)
        self.configure()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        (self.folder / "release").touch()
        self._open.close()

    def configure(self, more="", *, builtin_tools=False, embedder=False):
        """`more` is TOML that begins with a table's header."""
        self._settings = (more, builtin_tools, embedder)
        self.path.write_text(
            f"builtin_tools = {json.dumps(builtin_tools)}\n"
            f"search.embedder = {json.dumps(embedder)}\n"
            f'{"" if "[team]" in more else self._team}\n[sources.shop]\npython = "shop.py"\n{more}'
        )

    def use_database(self, url, *, workers=False):
        self.set_env(BIGTOOL_DATABASE_URL=url)
        self._team = f"team.workers = {json.dumps(workers)}"
        more, builtin_tools, embedder = self._settings
        self.configure(more, builtin_tools=builtin_tools, embedder=embedder)

    def set_env(self, **variables):
        with (self.folder / ".env").open("a") as env:
            env.writelines(f"{name}='{value}'\n" for name, value in variables.items())

    def open(self, model=None):
        """A workbench that closes with the test, if the test doesn't close it first."""
        return self._open.enter_context(Workbench.open(self.path, model))

    def executions(self, tool=None):
        log = self.folder / "executions.jsonl"
        entries = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
        return [entry for entry in entries if tool in (None, entry["tool"])]
