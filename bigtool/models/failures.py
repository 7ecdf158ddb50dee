"""What a model server's errors mean to a person."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from bigtool import secrets
from bigtool.errors import ModelError
from bigtool.text import error_text, one_line

_BY_STATUS = {
    400: "The model's server refused the request. Check the model's name, and that it can call tools.",
    401: "The model's server refused the API key. Check OPENAI_API_KEY, or the key in Settings.",
    403: "The API key may not use this model. Choose another model or key.",
    404: "The server has no such model, or the base URL is wrong (it usually ends in /v1).",
    429: "The model's rate limit was reached. Wait a moment, then retry.",
}
_BY_CODE = {
    "insufficient_quota": "The account has no credit left. Add some, or use another key.",
    "context_length_exceeded": "The request is too long for the model. Lower limits.history_chars in bigtool.toml.",
}


def explain(error: BaseException) -> str | None:
    """None for an error that is not a model server's."""
    if "openai" not in sys.modules:
        return None
    import httpx2
    import openai

    if isinstance(error, openai.APITimeoutError) or type(error).__name__ == "StreamChunkTimeoutError":
        return "The model timed out. Retry, or raise model.timeout in bigtool.toml."
    if isinstance(error, openai.APIConnectionError):
        if any(isinstance(cause, httpx2.RemoteProtocolError | httpx2.ReadError) for cause in _causes(error)):
            return "The model's stream broke off: the connection closed before the reply was complete. Retry."
        return f"Can't connect to the model's server at {error.request.url.host}. Check that it runs, and its base URL."
    if str(error) == "No generations found in stream.":  # all that LangChain says of a web page, or an empty body
        return "The model's server sent no reply in OpenAI's format. Retry, or check the base URL."
    if isinstance(error, openai.APIError):
        advice = _BY_CODE.get(str(error.code)) or _BY_STATUS.get(getattr(error, "status_code", 0))
        said = error.body.get("message") if isinstance(error.body, dict) else None
        return f"{advice or 'The server failed. Retry.'} It said: {one_line(str(said or error.message), 400)}"
    return None


def _causes(error: BaseException) -> Iterator[BaseException]:
    while error.__cause__:
        error = error.__cause__
        yield error


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except Exception as error:
        cause = (
            explain(error) or f"The server's reply is not OpenAI's format ({error_text(error)}). Check the base URL."
        )
        raise ModelError(secrets.hide(cause)) from None
