"""LangGraph's serialiser, with integers of any size, compression, and no imports named by stored data."""

import copy
import dataclasses
import sys
import zlib
from collections.abc import Sequence
from enum import Enum
from typing import Any

import ormsgpack
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Send
from pydantic import BaseModel

from bigtool.storage.internals import EXT_CONSTRUCTOR_SINGLE_ARG, EXT_PYDANTIC_V2, create_ext_hook

COMPRESSED = "+zlib"
COMPRESS_FROM = 256

Encoded = tuple[str, bytes]  # the kind of encoding, and the data

_MESSAGE_CLASSES: dict[str, type[BaseMessage]] = {
    "human": HumanMessage,
    "ai": AIMessage,
    "tool": ToolMessage,
    "system": SystemMessage,
}
_FIELDS = {cls: set(cls.model_fields) for cls in _MESSAGE_CLASSES.values()}
_PLAIN_DATA_ONLY = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_UUID
)


class _LoadedDataClasses(set[tuple[str, ...]]):
    """Stored data may name a class only if it is a plain record and some graph has already imported it."""

    def __contains__(self, key: Any) -> bool:
        found = getattr(sys.modules.get(key[0]), key[1], None)
        return isinstance(found, type) and (
            found is int or issubclass(found, BaseModel | Enum | tuple) or dataclasses.is_dataclass(found)
        )


class Serializer:
    def __init__(self) -> None:
        self._inner = JsonPlusSerializer(
            allowed_msgpack_modules=None, __unpack_ext_hook__=create_ext_hook(_LoadedDataClasses())
        )

    def dumps_typed(self, obj: Any) -> Encoded:
        return compress(*self.encode(obj))

    def encode(self, obj: Any) -> Encoded:
        try:
            return self._inner.dumps_typed(obj)
        except TypeError:
            return self._inner.dumps_typed(_with_boxed_integers(obj))

    def loads_typed(self, data: Encoded) -> Any:
        return self._inner.loads_typed(decompress(*data))


_SERIALIZER = Serializer()


def encode_item(item: Any) -> Encoded:
    """Every step handles every message, so ordinary ones go around pydantic, which is five times slower."""
    if type(item) in _FIELDS and not item.__pydantic_extra__:
        try:
            return "message", ormsgpack.packb(item.__dict__, option=_PLAIN_DATA_ONLY)
        except TypeError:
            pass
    return _SERIALIZER.encode(item)


def are_encoded_as(values: Sequence[Any], items: Sequence[Encoded]) -> bool:
    """Whether these are ordinary messages that encode to exactly those items. One call is twice as fast as many."""
    if len(values) != len(items) or not set(map(type, values)) <= _FIELDS.keys():
        return False
    try:
        packed = ormsgpack.packb(
            [value.__pydantic_extra__ or value.__dict__ for value in values], option=_PLAIN_DATA_ONLY
        )
    except TypeError:
        return False
    header = ormsgpack.packb([None] * len(items))[: -len(items)]
    return packed == b"".join([header, *[data for _, data in items]])


def decode_item(kind: str, data: bytes) -> Any:
    if kind != "message":
        return _SERIALIZER.loads_typed((kind, data))
    fields = ormsgpack.unpackb(data)
    cls = _MESSAGE_CLASSES[fields["type"]]
    if fields.keys() != _FIELDS[cls]:  # stored by another version of LangChain
        return cls(**fields)
    message = cls.__new__(cls)  # it was validated when it was made, so it is restored as pickle would
    message.__setstate__(
        {
            "__dict__": fields,
            "__pydantic_fields_set__": _FIELDS[cls],
            "__pydantic_extra__": {},
            "__pydantic_private__": None,
        }
    )
    return message


def compress(kind: str, data: bytes) -> Encoded:
    return (kind + COMPRESSED, zlib.compress(data, 1)) if len(data) >= COMPRESS_FROM else (kind, data)


def decompress(kind: str, data: bytes) -> Encoded:
    return (kind.removesuffix(COMPRESSED), zlib.decompress(data)) if kind.endswith(COMPRESSED) else (kind, data)


def _with_boxed_integers(value: Any) -> Any:
    """A copy in which each integer past msgpack's 64 bits is written as the call `int("…")`."""
    if type(value) is int and not -(2**63) <= value < 2**64:
        return ormsgpack.Ext(EXT_CONSTRUCTOR_SINGLE_ARG, ormsgpack.packb(("builtins", "int", str(value))))
    if isinstance(value, dict):
        return {_storable_key(key): _with_boxed_integers(item) for key, item in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map(_with_boxed_integers, value))
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*map(_with_boxed_integers, value))
    if isinstance(value, BaseModel):
        record = (type(value).__module__, type(value).__name__, value.model_dump(), "model_validate_json")
        return ormsgpack.Ext(EXT_PYDANTIC_V2, _SERIALIZER.encode(record)[1])  # as LangGraph writes a model
    if isinstance(value, Send):
        return Send(value.node, _with_boxed_integers(value.arg))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        boxed = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(boxed, field.name, _with_boxed_integers(getattr(value, field.name)))
        return boxed
    return value


def _storable_key(key: Any) -> Any:
    """LangGraph replaces half a surrogate pair in a value, but not in a key, such as an odd file's name."""
    return key.encode(errors="replace").decode() if type(key) is str else key
