"""Lists in a thread's state, each prefix stored once.

An item's digest covers the item and the digest before it, so the last digest names the whole list. Appending a
message costs one row, branches share what they have in common, and no row ever changes.
"""

from hashlib import sha256
from typing import Any

import ormsgpack
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from bigtool.errors import NotFound
from bigtool.storage.database import Database
from bigtool.storage.serializer import Serializer, compress, decompress

EMPTY = ""

_MESSAGE_CLASSES: dict[str, type[BaseMessage]] = {
    "human": HumanMessage,
    "ai": AIMessage,
    "tool": ToolMessage,
    "system": SystemMessage,
}
_PLAIN_DATA_ONLY = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_UUID
)


class Lists:
    def __init__(self, database: Database, thread_id: str) -> None:
        self._database = database
        self._thread_id = thread_id
        self._serializer = Serializer()
        self._stored: set[str] = set()

    def save(self, items: list[Any]) -> str:
        """Store the items that are new, and return the list's digest."""
        digest = EMPTY
        rows = []
        for item in items:
            kind, data = self._encode(item)
            previous, digest = digest, sha256(f"{digest}{kind}".encode() + data).hexdigest()[:32]
            if digest not in self._stored:
                rows.append((self._thread_id, digest, previous, *compress(kind, data)))
        if rows:
            self._database.execute_many("INSERT INTO list_items VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)
            self._stored.update(row[1] for row in rows)
        return digest

    def load(self, digest: str) -> list[Any]:
        if digest == EMPTY:
            return []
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
        self._stored.update(row["digest"] for row in rows)
        return [self._decode(*decompress(row["type"], row["data"])) for row in rows]

    def links(self) -> dict[str, str]:
        """For each digest in the thread, the one before it."""
        rows = self._database.rows("SELECT digest, previous FROM list_items WHERE thread_id = ?", self._thread_id)
        return {row["digest"]: row["previous"] for row in rows}

    def _encode(self, item: Any) -> tuple[str, bytes]:
        # Every step encodes every message, so ordinary ones skip pydantic, which is five times slower.
        if type(item) in _MESSAGE_CLASSES.values() and not item.model_extra:
            try:
                return "message", ormsgpack.packb(vars(item), option=_PLAIN_DATA_ONLY)
            except TypeError:
                pass
        return self._serializer.encode(item)

    def _decode(self, kind: str, data: bytes) -> Any:
        if kind == "message":
            fields = ormsgpack.unpackb(data)
            return _MESSAGE_CLASSES[fields["type"]](**fields)
        return self._serializer.loads_typed((kind, data))
