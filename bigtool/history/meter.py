"""Counting a run's tokens, in any graph, whether or not the model's replies reach its state."""

from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult


class TokenMeter(BaseCallbackHandler):
    run_inline = True
    ignore_chain = True
    ignore_chat_model = True  # its start, for which LangChain would render the whole request as text

    def __init__(self) -> None:
        self._counts: list[int] = []

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        for reply, *_others in filter(None, response.generations):
            if usage := getattr(getattr(reply, "message", None), "usage_metadata", None):
                self._counts.append(usage["total_tokens"])

    def take(self) -> int:
        """The tokens used since the last take."""
        counts, self._counts = self._counts, []
        return sum(counts)
