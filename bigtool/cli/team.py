"""Commands for a team on Postgres: worker and copy-to-postgres."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from bigtool.cli.project import read_settings
from bigtool.cli.terminal import say
from bigtool.errors import ConfigError

if TYPE_CHECKING:
    from bigtool.settings import Settings

TEAM_PACKAGES = ("psycopg", "procrastinate", "langgraph.checkpoint.postgres")


@click.command()
@click.option("--concurrency", type=click.IntRange(min=1), default=8, show_default=True, help="Runs at a time.")
def worker(concurrency: int) -> None:
    """Take runs from the queue in Postgres until stopped."""
    with _team_settings():
        from bigtool.runs.worker import work

        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        logging.getLogger("bigtool").setLevel(logging.INFO)
        work(None, concurrency)


@click.command()
def copy_to_postgres() -> None:
    """Copy this folder's SQLite database to BIGTOOL_DATABASE_URL."""
    with _team_settings() as settings:
        from bigtool.storage import copy

        threads = copy.copy_to_postgres(settings)
    say(f"Copied everything to Postgres. Threads: {threads}. The SQLite database is unchanged.")


@contextmanager
def _team_settings() -> Iterator["Settings"]:
    settings = read_settings()
    if settings.database_url is None:
        raise ConfigError("This command needs Postgres. Set BIGTOOL_DATABASE_URL in .env or the environment.")
    try:
        yield settings
    except ModuleNotFoundError as error:
        if not str(error.name).startswith(TEAM_PACKAGES):
            raise
        raise ConfigError('Postgres needs the team extra. In the checkout, run: pip install ".[team]"') from None
