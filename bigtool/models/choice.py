"""Which model is in use: one passed in, one set on the page, or the one in the settings."""

from dataclasses import replace

from dotenv import set_key
from langchain_core.language_models import BaseChatModel, GenericFakeChatModel

from bigtool.errors import ModelError
from bigtool.models.connection import Connection
from bigtool.settings import Settings

NO_MODEL = "none"  # as a model's name: go without one


class Models:
    def __init__(self, settings: Settings, given: BaseChatModel | None) -> None:
        self._settings = settings
        self._given = _keeping_calls(given) if given else None
        self._chosen: Connection | None = None
        self.named: dict[str, BaseChatModel] = {}

    @property
    def connection(self) -> Connection:
        env, file = self._settings.env, self._settings.file.model
        return self._chosen or Connection(
            env.get("BIGTOOL_MODEL") or file.name,
            env.get("OPENAI_BASE_URL") or file.base_url,
            env.get("OPENAI_API_KEY"),
        )

    @property
    def name(self) -> str | None:
        """None when no model is configured."""
        if self._given:
            return str(getattr(self._given, "model_name", None) or type(self._given).__name__)
        connection = self.connection
        return connection.name if connection.api_key or connection.base_url else None

    def check(self, name: str | None) -> None:
        on_server = self._given is None and self.name is not None
        if name not in (None, NO_MODEL, self.name, *self.named) and not on_server:
            raise ModelError(f'There is no server to ask for the model "{name}". Connect one in Settings.')

    def get(self, name: str | None = None) -> BaseChatModel | None:
        if name in self.named:
            return _keeping_calls(self.named[name])
        if name == NO_MODEL or self.name is None:
            return None
        connection = self.connection
        return self._given or replace(connection, name=name or connection.name).chat_model(self._settings.file.model)

    def choose(self, connection: Connection, save: bool) -> None:
        if save:
            path = self._settings.env_file
            path.touch(mode=0o600)
            values = {
                "BIGTOOL_MODEL": connection.name,
                "OPENAI_BASE_URL": connection.base_url,
                "OPENAI_API_KEY": connection.api_key,
            }
            for name, value in values.items():
                set_key(path, name, value or "")
        self._chosen, self._given = connection, None


def _keeping_calls(model: BaseChatModel) -> BaseChatModel:
    """Runs stream their replies, and the stream of LangChain's own test model leaves the tool calls out."""
    if getattr(type(model), "_stream", None) is GenericFakeChatModel._stream:
        model.disable_streaming = True
    return model
