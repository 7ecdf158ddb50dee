"""A model's Markdown, without what would load from elsewhere or change what it wrote."""

from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markupsafe import Markup

from bigtool.ui import markup


def render(text: str) -> Markup:
    return markup.tag("div", "prose", Markup(_MARKDOWN.render(markup.shortened(text))))


def _keep_signs(state: StateCore) -> None:
    """The signs in __init__.py and 2*3*4 are not emphasis."""
    for block in state.tokens:
        tokens = block.children or []
        for before, opening, closing in list(_emphases(tokens)):
            if "_" in opening.markup or before.content[-1:].isalnum() or before.content.endswith(("/", ")")):
                for sign in (opening, closing):
                    sign.type, sign.content = "text", sign.markup
        for token in tokens:
            if token.type == "link_open":
                token.attrs |= {"target": "_blank", "rel": "noopener noreferrer", "title": token.attrs["href"]}


def _emphases(tokens: list[Token]) -> Iterator[tuple[Token, Token, Token]]:
    """Each pair of signs, after the text that comes before it."""
    still_open = []
    written = [token for token in tokens if token.content or token.type != "text"]
    for before, token in pairwise([Token("text", "", 0), *written]):
        if token.type in ("em_open", "strong_open"):
            still_open.append((before, token))
        elif token.type in ("em_close", "strong_close"):
            yield (*still_open.pop(), token)


_MARKDOWN = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("table")
_MARKDOWN.disable(["image", "escape", "entity", "reference", "lheading"])
_MARKDOWN.core.ruler.push("keep_signs", _keep_signs)
