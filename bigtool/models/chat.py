"""ChatOpenAI, for a model whose name doesn't tell whether it takes a temperature."""

from typing import Any

import openai
from langchain_core.outputs import LLMResult
from langchain_openai import ChatOpenAI


class ChatModel(ChatOpenAI):
    """Once the server has refused the temperature, requests go without one."""

    def generate(self, *args: Any, **kwargs: Any) -> LLMResult:
        try:
            return super().generate(*args, **kwargs)
        except openai.BadRequestError as error:
            self._drop_temperature_or_raise(error)
        return super().generate(*args, **kwargs)

    async def agenerate(self, *args: Any, **kwargs: Any) -> LLMResult:
        try:
            return await super().agenerate(*args, **kwargs)
        except openai.BadRequestError as error:
            self._drop_temperature_or_raise(error)
        return await super().agenerate(*args, **kwargs)

    def _drop_temperature_or_raise(self, error: openai.BadRequestError) -> None:
        if "temperature" not in error.message or "support" not in error.message:
            raise error
        self.temperature = None
