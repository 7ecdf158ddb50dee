"""What a source is given, and what it gives back."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bigtool import secrets
from bigtool.catalog.tool import Tool
from bigtool.errors import SourceError
from bigtool.settings import SourceSettings

LARGEST_FILE_MB = 200


@dataclass(frozen=True)
class Source:
    """Each kind of source has a module with `load(source) -> Loaded`, which blocks and may raise SourceError."""

    name: str
    settings: SourceSettings
    folder: Path  # relative paths start here
    env: Mapping[str, str] = field(repr=False)
    load_timeout: float = 30
    call_timeout: float = 60

    @property
    def path(self) -> Path:
        return self.folder / Path(self.settings.location).expanduser()

    def expand(self, text: str) -> str:
        """Fill in `${NAME}` and `${NAME:-default}`. The values are credentials, so they are hidden from then on."""

        def value_of(match: re.Match[str]) -> str:
            name, default = match.groups()
            if value := self.env.get(name):
                secrets.remember(value)
                return value
            if default is None:
                raise SourceError(f"The variable {name} is not set. Add it to .env or the environment.")
            return str(default)

        return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value_of, text)


@dataclass(frozen=True)
class Loaded:
    tools: list[Tool]
    problems: dict[str, str] = field(default_factory=dict)  # each tool or server that was set aside, and why
    close: Callable[[], None] = lambda: None


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST_FILE_MB * 2**20:
            raise SourceError(f"{path.name} is over {LARGEST_FILE_MB} MB. Split it into several sources.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SourceError(f"Can't read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise SourceError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None
