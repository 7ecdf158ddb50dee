"""Logs how the rules and sources in bigtool.toml differ from what the audit log last knew of them."""

import re
from collections.abc import Mapping

from bigtool import secrets
from bigtool.review.audit import Audit
from bigtool.review.rule import Rule
from bigtool.settings import SourceSettings
from bigtool.storage.database import storable

FILE = "bigtool.toml"  # the actor of these entries

_Fact = tuple[str, str | None, str | None]  # "rule" or "source", then the entry's rule and detail


def log_file_changes(audit: Audit, rules: list[Rule], sources: Mapping[str, SourceSettings]) -> None:
    known: dict[_Fact, bool] = {}
    for entry in audit.changes_by(FILE):
        kind, change = entry.action.split()
        known[kind, entry.rule, entry.detail] = change == "added"
    now: list[_Fact] = [("source", None, _as_logged(_described(name, source))) for name, source in sources.items()]
    now += [("rule", _as_logged(str(rule)), _as_logged(rule.as_json())) for rule in rules]
    changes = {fact: "removed" for fact, present in known.items() if present and fact not in now}
    changes |= {fact: "added" for fact in now if not known.get(fact)}
    for (kind, rule, detail), change in changes.items():
        audit.add(FILE, f"{kind} {change}", rule=rule, detail=detail)


def _described(name: str, source: SourceSettings) -> str:
    """Without headers, and without the parts of a URL where a credential may stand."""
    places = [re.sub(r"(?<=//)[^/]*@|\?.*", "", place) for place in (source.location, source.base_url) if place]
    return f"{name}: {source.kind} {' at '.join(places)}"


def _as_logged(text: str) -> str:
    return str(storable([secrets.hide(text)])[0])
