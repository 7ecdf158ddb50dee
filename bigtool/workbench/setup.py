"""The catalog and the model, as one person may see and change them."""

from dataclasses import replace
from typing import Any

from langchain_core.language_models import BaseChatModel
from pydantic import SkipValidation

from bigtool.catalog.builtin.workspace import Workspace
from bigtool.catalog.catalog import Flag, SourceStatus
from bigtool.catalog.search import Progress
from bigtool.catalog.tool import Tool
from bigtool.errors import ConfigError, InvalidInput, NotFound
from bigtool.models.connection import Connection
from bigtool.review.audit import Usage
from bigtool.settings import SourceSettings
from bigtool.workbench.access import Access
from bigtool.workbench.arguments import type_checked

WORKERS_HAVE_THEIR_OWN = (
    "With workers, models and keys come only from the environment and bigtool.toml, "
    "since another process makes the requests. Set them there."
)


class CatalogView:
    """A source is given by the keys that it has in bigtool.toml; `content` is a pasted or uploaded file's text."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._catalog = access.services.catalog
        self.workspace = Workspace(access.services.settings.workspace)

    def sources(self) -> list[SourceStatus]:
        self._catalog.refresh()
        return self._catalog.sources()

    def progress(self) -> Progress:
        return self._catalog.index.progress()

    def browse(self, source: str | None = None) -> list[Tool]:
        """The tools loaded so far, disabled ones too."""
        return self._catalog.browse(source)

    @type_checked
    def tool(self, tool_id: str) -> Tool:
        self._catalog.wait_until_loaded()
        found = self._catalog.get(tool_id) or next((tool for tool in self.browse() if tool.id == tool_id), None)
        if found is None:
            raise NotFound(f'There is no tool "{tool_id[:100]}". Take its id from the catalog.')
        return found

    @type_checked
    def usage(self, tool_id: str) -> Usage:
        return self._access.services.audit.usage(tool_id)

    def flags(self) -> dict[str, Flag]:
        return self._catalog.flags()

    @type_checked
    def set_flag(self, tool_id: str, flag: Flag | None) -> None:
        """Pin a tool so that it is always bound, disable it, or with None do neither."""
        self._access.require_admin("pin or disable a tool")
        self._catalog.set_flag(tool_id, flag)
        self._log(f"tool {flag or 'restored'}", tool_id)

    def commands(self, name: str, content: str | None = None, **keys: Any) -> dict[str, str]:
        """What adding a source would launch, by server. Launches nothing."""
        self._access.require_admin("change sources")
        return self._catalog.commands(name, _source(name, keys), content)

    @type_checked
    def add_source(self, name: str, content: str | None = None, **keys: Any) -> None:
        self._access.require_admin("change sources")
        source = _source(name, keys)
        self._catalog.add_source(name, source, content)
        self._log("source added", f"{name}: {source.kind} {source.location}")

    @type_checked
    def remove_source(self, name: str) -> None:
        self._access.require_admin("change sources")
        self._catalog.remove_source(name)
        self._log("source removed", name)

    @type_checked
    def reload_source(self, name: str) -> None:
        self._access.require_admin("change sources")
        self._access.services.reload(name)
        self._log("source reloaded", name)

    def lessons(self) -> int:
        """How many approvals the search has learned from."""
        return self._catalog.index.lessons()

    def forget_lessons(self) -> None:
        self._access.require_admin("clear what the search has learned")
        self._catalog.index.forget()
        self._log("lessons cleared", None)

    def _log(self, action: str, detail: str | None) -> None:
        self._access.services.audit.add(self._access.person.name, action, detail=detail)


class ModelView:
    """`base_url` is by default the server in use, and "" is OpenAI's. The key in use goes only to the server in use."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._services = access.services

    @property
    def name(self) -> str | None:
        """None when no model is configured."""
        return self._services.models.name

    @property
    def base_url(self) -> str | None:
        self._access.require_admin("see the model's settings")
        return self._services.models.connection.base_url

    @property
    def has_key(self) -> bool:
        return bool(self._services.models.connection.api_key)

    @property
    def system_prompt(self) -> str:
        return self._services.settings.file.model.system_prompt

    def names(self, base_url: str | None = None, api_key: str | None = None) -> list[str]:
        """The models that a server lists."""
        return self._connection("", base_url, api_key).model_names()

    def test(self, name: str, base_url: str | None = None, api_key: str | None = None) -> None:
        """Raises ModelError, with the cause, unless the model answers."""
        self._connection(name, base_url, api_key).test(self._services.settings.file.model)

    @type_checked
    def use(self, name: str, base_url: str | None = None, api_key: str | None = None, *, save: bool = False) -> None:
        """The key stays in memory, unless `save` writes it to .env."""
        self._require_in_process()
        connection = self._connection(name.strip(), base_url, api_key)
        if not connection.name or not (connection.api_key or connection.base_url):
            raise InvalidInput("A model needs a name, and an API key or a base URL.")
        connection.chat_model(self._services.settings.file.model)
        self._services.models.choose(connection, save)
        self._services.roster.rebuild()
        self._services.audit.add(self._access.person.name, "model changed", detail=connection.name)

    @type_checked
    def add(self, name: str, model: SkipValidation[BaseChatModel]) -> None:
        """Name any LangChain chat model, for `fork(model=name)`. It lasts until the workbench closes."""
        self._require_in_process()
        self._services.models.named[name] = model
        self._services.roster.rebuild()

    def _require_in_process(self) -> None:
        self._access.require_admin("change the model")
        if self._services.settings.uses_workers:
            raise ConfigError(WORKERS_HAVE_THEIR_OWN)

    def _connection(self, name: str, base_url: str | None, api_key: str | None) -> Connection:
        self._access.require_admin("change the model")
        in_use = self._services.models.connection
        url = in_use.base_url if base_url is None else base_url.strip() or None
        kept = in_use.api_key if url == in_use.base_url else None
        return replace(in_use, name=name, base_url=url, api_key=(api_key or "").strip() or kept)


def _source(name: str, keys: dict[str, Any]) -> SourceSettings:
    return SourceSettings.parse(keys, f'The source "{name}"')
