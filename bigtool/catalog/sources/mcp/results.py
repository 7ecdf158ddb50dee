"""Turns a server's answer into a Result. Nothing in it makes a page fetch a URL."""

import base64

from mcp import types

from bigtool import secrets
from bigtool.catalog.tool import Result
from bigtool.text import to_json

_IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}  # not SVG, which can hold scripts and links


def to_result(answer: types.CallToolResult) -> Result:
    parts = [_read(block) for block in answer.content]
    lines = [text for text, _ in parts]
    structured = secrets.hide(answer.structured_content)
    if structured is not None and not any(isinstance(block, types.TextContent) for block in answer.content):
        lines.append(to_json(structured))
    return Result(
        text=secrets.hide("\n".join(lines)),
        error=bool(answer.is_error),
        structured=structured,
        images=[image for _, image in parts if image],
    )


def _read(block: types.ContentBlock) -> tuple[str, str | None]:
    """What the model reads of a block, and its image if it is one."""
    if isinstance(block, types.TextContent):
        return block.text, None
    if isinstance(block, types.ResourceLink):
        return f"[link to {block.name}: {block.uri}]", None
    if not isinstance(block, types.EmbeddedResource):
        return _read_blob(block.type, block.mime_type, block.data)
    if isinstance(block.resource, types.TextResourceContents):
        return f"[file {block.resource.uri}]\n{block.resource.text}", None
    return _read_blob(f"file {block.resource.uri}", block.resource.mime_type, block.resource.blob)


def _read_blob(label: str, mime_type: str | None, encoded: str) -> tuple[str, str | None]:
    mime_type = (mime_type or "unknown type").lower().replace("image/jpg", "image/jpeg")
    encoded = "".join(encoded.split())
    try:
        size = len(base64.b64decode(encoded, validate=True))
    except ValueError:
        return f"[{label}: {mime_type}, not valid base64]", None
    image = f"data:{mime_type};base64,{encoded}" if mime_type in _IMAGE_TYPES else None
    return f"[{label}: {mime_type}, {size:,} bytes]", image
