"""One question to the model, for the graphs that have no conversation with it."""

from typing import TypeVar

from langchain_core.exceptions import OutputParserException
from langchain_core.messages import HumanMessage, SystemMessage
from pydantic import BaseModel, ValidationError

from bigtool.agents.agent import Parts
from bigtool.errors import ModelError
from bigtool.loop.reply import ReplyWatcher

Shape = TypeVar("Shape", bound=BaseModel)


async def ask_text(parts: Parts, instruction: str, material: str) -> str:
    watcher = ReplyWatcher()
    reply = await parts.required_model().ainvoke([SystemMessage(instruction), HumanMessage(material)], watcher.config)
    watcher.require_whole(reply)
    return str(reply.text)


async def ask_for(parts: Parts, shape: type[Shape], instruction: str, material: str) -> Shape:
    chat = parts.required_model()
    if hasattr(chat, "root_async_client"):  # ChatOpenAI, which warns of its own types when it streams a structure
        chat = chat.model_copy(update={"disable_streaming": True})
    model = chat.with_structured_output(shape)
    try:
        return shape.model_validate(await model.ainvoke([SystemMessage(instruction), HumanMessage(material)]))
    except (ValidationError, OutputParserException):
        raise ModelError("The model's reply did not have the form asked for. Retry, or use another model.") from None
