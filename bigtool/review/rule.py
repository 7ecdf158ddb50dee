"""One rule, as a person writes it."""

import json
import re
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from bigtool.catalog.tool import Arguments, Tool
from bigtool.review.conditions import Condition, Truth, all_hold, parse_conditions, require_possible
from bigtool.settings import Section
from bigtool.text import to_json

Effect = Literal["deny", "ask", "mock", "allow"]


class Rule(Section):
    effect: Effect
    tool: str = Field(min_length=1, max_length=500)
    when: dict[str, Any] = Field(default_factory=dict)
    thread: str | None = None  # None: every thread
    expires: datetime | None = None
    reason: str = ""  # what a deny rule tells the model
    result: Any = None  # what a mock rule gives
    error: bool = False
    second_person: bool = False  # an ask rule that the thread's owner may not approve

    @field_validator("effect", mode="before")
    @classmethod
    def _any_case(cls, effect: Any) -> Any:
        return effect.strip().lower() if isinstance(effect, str) else effect

    @field_validator("expires")
    @classmethod
    def _local_time_unless_said(cls, expires: datetime | None) -> datetime | None:
        if expires and not 2000 <= expires.year <= 9000:  # a number of seconds would be read as a day in 1970
            raise ValueError("give a date or a time between the years 2000 and 9000, such as 2030-01-31T18:00:00.")
        return expires and expires.astimezone(UTC)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        require_possible(parse_conditions(self.when))
        if "/" not in self.tool and "*" not in self.tool:
            raise ValueError(f'a tool id is "source/name". Write "*/{self.tool}" to match it in any source.')
        if (self.effect == "mock") != (self.result is not None):
            raise ValueError("a mock rule needs a result, and no other rule takes one.")
        if self.second_person and self.effect != "ask":
            raise ValueError('second_person works only with effect = "ask".')
        try:
            json.dumps([self.when, self.result])
        except TypeError:
            raise ValueError("a date or time in when or result must be in quotes, as arguments have it.") from None
        return self

    def __str__(self) -> str:
        when = " and ".join(map(str, self.conditions))
        return f"{self.effect} {self.tool}" + (f" when {when}" if when else "")

    def as_json(self) -> str:
        return to_json(self.model_dump(exclude_defaults=True))

    @property
    def conditions(self) -> list[Condition]:
        return parse_conditions(self.when)

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= datetime.now(UTC)

    def names(self, tool_id: str) -> bool:
        # A slip in letter case must not let a call through, so only an allow rule minds the case.
        pattern = re.sub(r"[?[]", r"[\g<0>]", self.tool.strip())  # only * is special
        return (
            fnmatchcase(tool_id, pattern) if self.effect == "allow" else fnmatchcase(tool_id.lower(), pattern.lower())
        )

    def matches(self, tool: Tool, args: Arguments) -> Truth:
        return self.names(tool.id) and all_hold(condition.check(args, tool.parameters) for condition in self.conditions)
