"""A server's answer as a call's result."""

import base64
import json
from typing import Any

from bigtool import secrets
from bigtool.catalog.sources.openapi.exchange import Answer
from bigtool.catalog.tool import Result
from bigtool.text import to_json

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def to_result(answer: Answer) -> Result:
    response = answer.response
    media_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    is_image = media_type in _IMAGES and bool(answer.content) and not answer.cut_off
    images = [f"data:{media_type};base64,{base64.b64encode(answer.content).decode()}"] if is_image else []
    text, structured = _content(answer, media_type)

    lines = [text]
    if answer.cut_off or not (response.is_success and text):
        lines.insert(0, f"HTTP {response.status_code} {response.reason_phrase}".strip())
    if location := response.headers.get("Location"):
        if response.is_redirect:
            lines.append(f"The redirect to {location} was not followed. If the API has moved, set base_url.")
        elif not text:
            lines.append(f"Location: {location}")
    if answer.cut_off:
        lines.append(f"[The answer is incomplete: {answer.cut_off}]")
    return Result(secrets.hide("\n".join(filter(None, lines))), not response.is_success, structured, images)


def _content(answer: Answer, media_type: str) -> tuple[str, Any]:
    if not answer.content:
        return "", None
    text = answer.content.decode(answer.response.encoding or "utf-8", errors="replace").removeprefix("\ufeff")
    if media_type in (*_IMAGES, "application/pdf") or "\0" in text:
        return f"[{len(answer.content):,} bytes of {media_type or 'binary data'}]", None
    if "json" not in media_type:
        return text, None
    try:
        data = json.loads(text, parse_constant=str)
        hidden = secrets.hide(data)
        readable = to_json(hidden)  # JSON's escapes would slip a secret past the mask, and cost the model tokens
        readable.encode()  # refuses half of a surrogate pair, which can't be stored
    except (ValueError, RecursionError):
        return text, None
    return readable if "\\" in text else text, hidden
