"""Refuses a source that would put a secret into the database."""

import re
from collections.abc import Iterator, Mapping

from bigtool import secrets
from bigtool.errors import InvalidInput
from bigtool.settings import SourceSettings

_SECRET = r"(?:api[_-]?key|[_-]key|token|secret|password|passwd|authorization|cookie|credentials?|[_-]pat|[_-]pass)"
_PLACEHOLDER = re.compile(r"\$\{[^}:]*(?::-([^}]*)|:[^}]*)?\}")
_IN_URLS = [
    re.compile(r"://(?P<name>)[^\s/:@\"']*:(?P<value>[^\s/@\"']+)@"),
    re.compile(rf"[?&](?P<name>key|[\w-]{{0,40}}{_SECRET})=(?P<value>[^\s&\"'#]+)", re.IGNORECASE),
]
_IN_MCP = [
    re.compile(rf"\b(?P<name>key|[\w-]{{0,60}}{_SECRET})[\"']?\s*:\s*[\"'](?P<value>[^\"'\n]*)", re.IGNORECASE),
    # Among a command's arguments: "--token", "x" or "TOKEN=x" or "Authorization: x".
    re.compile(rf"[\" ](?P<name>-[\w-]{{0,40}}{_SECRET})(?:\"\s*,\s*\"| )(?P<value>[^\"\s-][^\"\s]*)", re.IGNORECASE),
    re.compile(rf"[\" ](?P<name>[\w-]{{0,60}}{_SECRET})(?:=|: ?(?=\w))(?P<value>[^\"\n]*\")", re.IGNORECASE),
]
_IN_PYTHON = [
    re.compile(
        rf"\b(?P<name>\w{{0,60}}{_SECRET})[\"']?\s*(?::\s*str\s*=|[:=])\s*[\"']"
        r"(?P<value>(?:Bearer |Basic )?(?=[^\"'\s]*\d)[^\"'\s{}]{8,})[\"']",
        re.IGNORECASE,
    )
]
# A scheme's name, a switch, a small number or a path.
_HARMLESS = re.compile(r"\W*(bearer|basic|token|true|false|none|null|\d{1,3})?\W*|([/~.]|\w:\\).*", re.IGNORECASE)


def refuse_literal_secrets(settings: SourceSettings, content: str | None, env: Mapping[str, str]) -> None:
    for place in _places(settings, content or "", env):
        cure = (
            'Put it in the environment as NAME, and write os.environ["NAME"] in its place.'
            if settings.kind == "python"
            else "Put it in .env or the environment as NAME, and write ${NAME} in its place."
        )
        raise InvalidInput(f"{place} looks like a secret, and secrets are never stored. {cure}")


def _places(settings: SourceSettings, content: str, env: Mapping[str, str]) -> Iterator[str]:
    for name, value in [*settings.headers.items(), *settings.query.items()]:
        if (secrets.looks_secret(name) or "auth" in name.lower() or _is_scheme(value)) and _is_literal(value):
            yield f'The value of "{name}"'
    addresses = f"{settings.location} {settings.base_url}"
    # An API description or a definition is full of example tokens, which are no secrets.
    patterns = {"mcp": _IN_URLS + _IN_MCP, "python": _IN_URLS + _IN_PYTHON}.get(settings.kind, [])
    for text, searched_for in ((addresses, _IN_URLS), (content, patterns)):
        for match in (match for pattern in searched_for for match in pattern.finditer(text)):
            is_format_field = settings.kind == "python" and "{" in match["value"]
            if _is_literal(match["value"]) and not is_format_field:
                yield f'The value of "{match["name"]}"' if match["name"] else "The password in a URL"
    everything = settings.model_dump_json() + content
    for name, value in env.items():
        is_secret = re.search(f"{_SECRET}$", name, re.IGNORECASE) and len(value) >= secrets.SHORTEST
        if is_secret and _is_literal(value) and value in everything:
            yield f"The value of {name}, which is written out here,"


def _is_scheme(value: str) -> bool:
    return value.lower().startswith(("bearer ", "basic "))


def _is_literal(value: str) -> bool:
    """Whether it holds more than variables. A variable's default is stored, so it counts."""
    if placeholders := list(_PLACEHOLDER.finditer(value)):
        return any(_is_literal(placeholder[1] or "") for placeholder in placeholders)
    return not _HARMLESS.fullmatch(value)
