"""Tools with awkward arguments and awkward words."""

import json
from pathlib import Path

from langchain_core.tools import tool

HERE = Path(__file__).parent


def book(guest: str, nights: int, note: str | None, pets: bool, rooms: list[list[int]], code: str, big: int) -> str:
    """Book a hotel stay."""
    args = dict(locals())
    with (HERE / "executions.jsonl").open("a") as log:
        log.write(json.dumps({"tool": "book", "args": args}) + "\n")
    return "booked"


@tool
def parrot(words: str) -> str:
    """Parrot some words."""
    return words
