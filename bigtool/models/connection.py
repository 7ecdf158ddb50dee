"""One model on OpenAI, or on a server that speaks its API."""

import re
from dataclasses import dataclass, field

from langchain_core.language_models import BaseChatModel

from bigtool import secrets
from bigtool.errors import ModelError
from bigtool.models.failures import explained
from bigtool.settings import ModelSettings

OPENAI_URL = "https://api.openai.com/v1"
_FIXED_TEMPERATURE = re.compile(r"(.*/)?(o\d|gpt-[5-9])")  # OpenAI's reasoning models refuse any other


@dataclass(frozen=True)
class Connection:
    name: str
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        secrets.remember(self.api_key)

    def chat_model(self, settings: ModelSettings) -> BaseChatModel:
        from bigtool.models.chat import ChatModel  # a second to import, and not needed without a model

        return ChatModel(
            model=self.name,
            base_url=self._url(),
            api_key=self._key(),
            temperature=None if _FIXED_TEMPERATURE.match(self.name) else settings.temperature,
            timeout=settings.timeout,
            stream_chunk_timeout=settings.timeout,  # keep-alive comments would hold off the other timeout for ever
            max_retries=0,  # the person sees the cause at once, with a Retry
            stream_usage=True,
            use_responses_api=False if self.base_url else None,
        )

    def model_names(self) -> list[str]:
        from openai import OpenAI

        with explained(), OpenAI(base_url=self._url(), api_key=self._key(), timeout=10, max_retries=0) as client:
            return sorted(model.id for model in client.models.list().data or [])  # Ollama sends null for none

    def test(self, settings: ModelSettings) -> None:
        """Raises ModelError unless the model answers a request that offers it a tool."""
        tool = {"name": "ping", "description": "Does nothing.", "parameters": {"type": "object", "properties": {}}}
        with explained():
            self.chat_model(settings).bind_tools([tool]).invoke("Reply with one word.")

    def _url(self) -> str:
        url = (self.base_url or OPENAI_URL).strip()
        if not re.fullmatch(r"https?://[^\s/]\S*", url, re.IGNORECASE):
            raise ModelError(
                f'The base URL "{url}" must start with http:// or https://, and have no spaces. Correct it.'
            )
        return url

    def _key(self) -> str:
        key = (self.api_key or "").strip() or "none"  # the client insists on one, and local servers ignore it
        if not (key.isascii() and key.isprintable()):
            raise ModelError("The API key holds a line break, a curly quote or the like. Copy it again.")
        return key
