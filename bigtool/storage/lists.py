"""Lists in a thread's state, each prefix stored once.

An item's digest covers the item and the digest before it, so the last digest names the whole list. Appending a
message costs one row, branches share what they have in common, and no row ever changes.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from typing import Any

from bigtool.errors import NotFound
from bigtool.storage.database import Database
from bigtool.storage.serializer import Encoded, are_encoded_as, compress, decode_item, decompress, encode_item

EMPTY = ""


@dataclass(frozen=True)
class _Chain:
    """A stored list. It is kept as bytes, so no reader can change what another one gets."""

    digests: list[str]
    items: list[Encoded]


@lru_cache(maxsize=16)
def _recent_chains(database: Database, thread_id: str) -> deque[_Chain]:
    return deque(maxlen=16)


class Lists:
    def __init__(self, database: Database, thread_id: str) -> None:
        self._database = database
        self._thread_id = thread_id
        self._recent = _recent_chains(database, thread_id)

    def save(self, values: list[Any]) -> str:
        """Store the items that are new, and return the list's digest."""
        if not values:
            return EMPTY
        items = self._encoded(values)
        digests, rows = self._stored_start(items), []
        for kind, data in items[len(digests) :]:
            previous = digests[-1] if digests else EMPTY
            digests.append(sha256(f"{previous}{kind}".encode() + data).hexdigest()[:32])
            rows.append((self._thread_id, digests[-1], previous, *compress(kind, data)))
        if rows:
            self._database.execute_many("INSERT INTO list_items VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)
            self._recent.appendleft(_Chain(digests, items))
        return digests[-1]

    def load(self, digest: str, spare: Sequence[Any] = ()) -> list[Any]:
        """Spare messages are used, instead of new ones, if they are exactly what the list begins with."""
        if digest == EMPTY:
            return []
        chain = next((chain for chain in list(self._recent) if digest in chain.digests), None) or self._read(digest)
        items = chain.items[: chain.digests.index(digest) + 1]
        kept = list(spare) if spare and are_encoded_as(spare, items[: len(spare)]) else []
        return kept + [decode_item(*item) for item in items[len(kept) :]]

    def links(self) -> dict[str, str]:
        """For each digest in the thread, the one before it."""
        rows = self._database.rows("SELECT digest, previous FROM list_items WHERE thread_id = ?", self._thread_id)
        return {row["digest"]: row["previous"] for row in rows}

    def _encoded(self, values: list[Any]) -> list[Encoded]:
        """Most often a list is a recent one with a little more at its end."""
        first = encode_item(values[0])
        known = next((chain.items for chain in list(self._recent) if chain.items[0] == first), [])
        known = known if are_encoded_as(values[: len(known)], known) else []
        return known + [encode_item(value) for value in values[len(known) :]]

    def _stored_start(self, items: list[Encoded]) -> list[str]:
        """The digests of as many of the first items as a recent list shows to be stored."""
        for chain in list(self._recent):
            if chain.items[0] == items[0]:
                pairs = enumerate(zip(chain.items, items, strict=False))
                return chain.digests[: next((at for at, (old, new) in pairs if old != new), len(items))]
        return []

    def _read(self, digest: str) -> _Chain:
        rows = self._database.rows(
            """WITH RECURSIVE chain AS (
                SELECT digest, previous, type, data, 0 AS depth FROM list_items WHERE thread_id = ? AND digest = ?
                UNION ALL
                SELECT item.digest, item.previous, item.type, item.data, depth + 1
                FROM chain JOIN list_items item ON item.thread_id = ? AND item.digest = chain.previous)
            SELECT digest, type, data, depth FROM chain""",
            *(self._thread_id, digest, self._thread_id),
        )
        if not rows:
            raise NotFound("This thread has been deleted.")
        rows.sort(key=lambda row: -row["depth"])
        chain = _Chain([row["digest"] for row in rows], [decompress(row["type"], row["data"]) for row in rows])
        self._recent.appendleft(chain)
        return chain
