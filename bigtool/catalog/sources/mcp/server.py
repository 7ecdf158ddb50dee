"""How to reach one server, and which parts of that are secret."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from bigtool import secrets

Transport = Literal["stdio", "http", "sse"]

_PUBLIC_HEADERS = {"accept", "content-type", "user-agent", "mcp-protocol-version"}
_SECRET_WORD = r"(?:key|token|secret|password|authorization)"
_SECRET_OPTION = re.compile(rf"--?[\w-]*{_SECRET_WORD}", re.IGNORECASE)
_SECRET_IN_TEXT = re.compile(
    rf"""://[^/:@\s]*:([^/\s]+)@                                       # postgres://user:PASSWORD@host
       | \bbearer\s+([^\s"']+)
       | {_SECRET_WORD}["']?[=:]\s*["']?(?:bearer\s+|basic\s+)?([^\s&;"']+)   # --token=VALUE, ?api_key=VALUE""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True, repr=False)
class Server:
    name: str
    transport: Transport
    folder: Path  # where the command runs
    command: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    disabled_tools: list[str] = field(default_factory=list)
    secret_variables: list[str] = field(default_factory=list)  # the values that were filled in above

    def credentials(self) -> set[str]:
        found = {
            *self.secret_variables,
            *(value for name, value in self.env.items() if is_secret(name, value)),
            *(value for name, value in self.headers.items() if name.lower() not in _PUBLIC_HEADERS),
            *(value for option, value in pairwise(self.command) if _SECRET_OPTION.fullmatch(option)),
        }
        for text in (self.url, *self.command, *self.env.values(), *self.headers.values()):
            found.update(_secrets_within(text))
        return {value for value in found if value and not value.startswith(("${", "--")) and not _is_path(value)}

    def shown(self) -> str:
        """The URL, or the command as a shell would take it. Variables are shown too: they can change what runs."""
        if self.url:
            return self._hide(self.url)
        variables = [f"{name}={shlex.quote(self._hide(value))}" for name, value in self.env.items()]
        return " ".join([*variables, shlex.join(map(self._hide, self.command))])

    def _hide(self, text: str) -> str:
        text = secrets.hide(text)
        for secret in self.credentials():  # here even those that are too short to hide everywhere
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", secrets.MASK, text)
        return text


def is_secret(name: str, value: str) -> bool:
    return (secrets.looks_secret(name) or name.upper().endswith(("_PAT", "_PASS", "_PWD"))) and not _is_path(value)


def _is_path(value: str) -> bool:
    # Path.exists would raise on a token that is too long for a file name.
    return Path(value).is_absolute() and os.path.exists(value)  # noqa: PTH110


def _secrets_within(text: str) -> Iterator[str]:
    for match in _SECRET_IN_TEXT.finditer(text):
        for value in filter(None, match.groups()):
            yield from (value, unquote(value))
