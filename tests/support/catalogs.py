"""Real catalogs in a folder, searched by keywords."""

from contextlib import contextmanager

from bigtool.catalog.catalog import Catalog
from bigtool.settings import Settings
from bigtool.storage.sqlite import SqliteDatabase


def settings_in(folder, toml=None):
    path = folder / "bigtool.toml"
    if toml is not None or not path.exists():
        path.write_text(toml or "")
    return Settings(path)


@contextmanager
def open_catalog(folder, toml=None):
    settings = settings_in(folder, toml)
    database = SqliteDatabase(settings.data_dir)
    catalog = Catalog(settings, database, None)
    try:
        catalog.wait_until_loaded()
        yield catalog
    finally:
        catalog.close()
        database.close()
