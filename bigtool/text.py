"""Values as text that a person or a model reads."""

import dataclasses
import difflib
import json
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent, default=_plain)


def as_text(value: Any) -> str:
    """A string as it is, anything else as JSON."""
    return value if isinstance(value, str) else to_json(value)


def one_line(text: str, width: int = 80) -> str:
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width else line[: width - 1] + "…"


def call_text(name: str, args: dict[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={to_json(value)}' for key, value in args.items())})"


def problems_text(problems: dict[str, str]) -> str:
    return "; ".join(f"{name} {problem}".strip() for name, problem in problems.items())


def error_text(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def located_error(error: BaseException) -> str:
    """The error, after the last place in a user's own code that it passed through."""
    libraries = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parent), "<")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(libraries)]
    place = f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}: " if frames else ""
    return place + error_text(error)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or nothing where there are no words."""
    nearest = difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=0)
    return f' Did you mean "{nearest[0]}"?' if nearest else ""


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, set | frozenset):
        return list(value)
    return str(value)
