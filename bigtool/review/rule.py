"""One rule, as a person writes it."""

import json
import re
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from bigtool.catalog.tool import Arguments, Tool
from bigtool.review.conditions import Condition, Truth, all_hold, parse_conditions
from bigtool.settings import Section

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
        return expires and expires.astimezone(UTC)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        parse_conditions(self.when)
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

    @property
    def conditions(self) -> list[Condition]:
        return parse_conditions(self.when)

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= datetime.now(UTC)

    def names(self, tool_id: str) -> bool:
        # A slip in letter case must not let a call through, so only an allow rule minds the case.
        pattern = ".*".join(map(re.escape, re.split(r"\*+", self.tool.strip())))
        return re.fullmatch(pattern, tool_id, re.DOTALL | (0 if self.effect == "allow" else re.IGNORECASE)) is not None

    def matches(self, tool: Tool, args: Arguments) -> Truth:
        return self.names(tool.id) and all_hold(condition.check(args, tool.parameters) for condition in self.conditions)
