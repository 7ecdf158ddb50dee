"""Keeps known secrets out of text that is stored or shown.

Whoever reads a secret remembers it here; whoever takes in text from outside hides it.
"""

import json
import re
import threading
from collections.abc import Mapping
from typing import Any, TypeVar, cast

MASK = "[hidden]"
SHORTEST = 8  # hiding "1" or "ollama" everywhere would garble honest results

_SECRET_NAME = re.compile(r"key|token|secret|passw|credential|authorization|cookie", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_known: tuple[str, ...] = ()
_adding = threading.Lock()

T = TypeVar("T")


def remember(secret: str | None) -> None:
    global _known
    if secret and len(secret) >= SHORTEST and secret not in _known:
        with _adding:
            in_json = json.dumps(secret)[1:-1]
            _known = tuple(sorted({*_known, secret, in_json}, key=len, reverse=True))


def looks_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def remember_named(variables: Mapping[str, str]) -> None:
    """Remember the values whose names say that they are secret, and the passwords in URLs."""
    for name, value in variables.items():
        if looks_secret(name):
            remember(value)
        for password in _URL_PASSWORD.findall(value):
            remember(password)


def hide(value: T) -> T:
    """Mask every known secret in a string, or in the strings of nested lists and dicts."""
    return cast(T, _hide(value))


def _hide(value: Any) -> Any:
    if isinstance(value, str):
        for secret in _known:
            value = value.replace(secret, MASK)
        return value
    if isinstance(value, dict):
        return {_hide(key): _hide(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_hide(item) for item in value]
    return value
