"""A schema's parameters as fields of text. A field that is left alone keeps its value exactly."""

from dataclasses import dataclass
from typing import Any

from bigtool import InvalidInput
from bigtool.catalog.repair import types_of
from bigtool.catalog.tool import Arguments, Schema
from bigtool.text import to_json
from bigtool.ui.typed import loose_text, loose_value, parse_json

MISSING: Any = object()
LONGEST_LINE = 90


@dataclass(frozen=True)
class Field:
    name: str
    required: bool
    description: str
    types: list[str]
    item_types: list[str]
    options: list[Any]
    default: Any
    value: Any = MISSING

    @property
    def is_text(self) -> bool:
        """Typed without quotes. Everything else is typed as JSON."""
        holds_text = self.value is MISSING or self.value is None or isinstance(self.value, str)
        takes_text = set(self.types) - {"null"} == {"string"} if self.types else isinstance(self.value, str)
        return takes_text and holds_text and not self.options

    @property
    def is_list(self) -> bool:
        return set(self.types) - {"null"} == {"array"}

    @property
    def text(self) -> str:
        if self.value is MISSING or (self.is_text and self.value is None):
            return ""
        if self.is_text:
            return str(self.value)
        line = self._text_of(self.value)
        return to_json(self.value, indent=2) if len(line) > LONGEST_LINE and not self.options else line

    @property
    def choices(self) -> list[str]:
        texts = [self._text_of(option) for option in self.options]
        return list(dict.fromkeys([*texts, self.text])) if texts and self.text else texts

    @property
    def kind(self) -> str:
        return " or ".join(self.types) or "any"

    def read(self, typed: str) -> Any:
        """MISSING where the argument is left out."""
        if typed == self.text:
            return self.value
        if self.is_text:
            return typed
        if typed in self.choices:
            return loose_value(typed)
        if not typed.strip():
            return MISSING
        if self.is_list and typed.strip() != "null" and not typed.lstrip().startswith("["):
            items = [item.strip() for item in typed.split(",")]
            return items if self.item_types == ["string"] else [loose_value(item) for item in items]
        return parse_json(typed) if typed.lstrip().startswith(("[", "{")) else loose_value(typed.strip())

    def _text_of(self, value: Any) -> str:
        return loose_text(value) if self.options else to_json(value)


def fields_of(schema: Schema, args: Arguments) -> list[Field]:
    """The schema's parameters, then any arguments that it doesn't name."""
    parts = {**schema.get("properties", {}), **{name: {} for name in args if name not in schema.get("properties", {})}}
    return [_field(name, part, schema, args.get(name, MISSING)) for name, part in parts.items()]


def read_fields(fields: list[Field], typed: dict[str, str]) -> tuple[Arguments, dict[str, str]]:
    """The arguments, and by name the reason that a field can't be read."""
    args, unreadable = {}, {}
    for field in fields:
        try:
            args[field.name] = field.read(typed[field.name])
        except InvalidInput as error:
            args[field.name], unreadable[field.name] = typed[field.name], str(error)
    return {name: value for name, value in args.items() if value is not MISSING}, unreadable


def _field(name: str, part: Any, root: Schema, value: Any) -> Field:
    part = _followed(part, root)
    variants = [_followed(variant, root) for variant in part.get("anyOf") or part.get("oneOf") or []] or [part]
    types = list(dict.fromkeys(kind for variant in (part, *variants) for kind in types_of(variant)))
    listed = [_options(variant) for variant in variants]
    options = [option for each in listed for option in each] if all(listed) and types != ["null"] else []
    description = str(part.get("description") or "")
    item_types = [kind for variant in variants for kind in types_of(_followed(variant.get("items"), root))]
    return Field(
        name, name in root.get("required", []), description, types, item_types, options, part.get("default"), value
    )


def _options(variant: Schema) -> list[Any]:
    by_type: dict[str, list[Any]] = {"boolean": [True, False], "null": [None]}
    kinds = types_of(variant)
    few = [option for kind in kinds for option in by_type[kind]] if set(kinds) <= by_type.keys() else []
    return list(variant.get("enum") or few)


def _followed(part: Any, root: Schema) -> Schema:
    if not isinstance(part, dict):
        return {}
    target = root.get("$defs", {}).get(str(part.get("$ref")).rpartition("/")[2])
    return {**target, **part} if isinstance(target, dict) else part
