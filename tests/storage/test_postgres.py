import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from bigtool import Approve, secrets
from bigtool.errors import ConfigError
from bigtool.runs.services import open_database
from bigtool.settings import Settings
from bigtool.storage.database import DatabaseAway
from bigtool.storage.migrations import MIGRATIONS
from tests.support.scripted import Scripted, call, calls


@pytest.fixture
def database(any_project):
    opened = open_database(Settings())
    yield opened
    opened.close()


def test_a_turn_is_recorded_and_read_back(any_project):
    with any_project.open(Scripted(calls(call("refund", order="Å\0%s?")))) as bench:
        thread = bench.new_thread()
        paused = thread.send("Rëfund 100% of the order?").wait()
        done = thread.decide(paused.id, {paused.pending[0].id: Approve()}).wait()

    bench = any_project.open()
    assert done.status == "done"
    assert bench.thread(thread.id).latest().messages == done.messages
    assert [found.id for found in bench.threads("RËFUND 100%")] == [thread.id]
    assert [entry["args"]["order"] for entry in any_project.executions()] == ["Å\0%s?"]


def test_the_outermost_transaction_decides(database):
    with pytest.raises(ZeroDivisionError), database.transaction():
        with database.transaction():
            database.insert("shares", thread_id="t", person="p")
        raise ZeroDivisionError

    assert database.rows("SELECT * FROM shares") == []


@pytest.mark.parametrize("sql", ["UPDATE audit SET actor = 'other'", "DELETE FROM audit"])
def test_the_audit_log_only_grows(database, sql):
    database.insert("audit", at=0, actor="local", action="approve")

    with pytest.raises(Exception, match="append-only"):
        database.execute(sql)


def test_a_newer_format_is_refused(database):
    database.insert("migrations", version=len(MIGRATIONS) + 1)

    with pytest.raises(ConfigError, match="Upgrade bigtool"):
        open_database(Settings())


def test_servers_that_start_at_once_migrate_once(any_project):
    with ThreadPoolExecutor(4) as pool:
        opened = list(pool.map(open_database, [Settings()] * 4))

    for database in opened:
        assert database.value("SELECT COUNT(*) FROM migrations") == len(MIGRATIONS)
        database.close()


def test_a_restart_of_postgres_needs_none_of_ours(project, postgres, postgres_url):
    project.use_database(postgres_url)
    thread = project.open(Scripted(calls(call("refund", order="A")))).new_thread()
    paused = thread.send("refund order A").wait()

    postgres.restart()

    assert thread.decide(paused.id, {paused.pending[0].id: Approve()}).wait().status == "done"
    assert len(project.executions()) == 1


def test_a_transaction_that_a_restart_cuts_off_says_so_and_records_nothing(project, postgres, postgres_url):
    project.use_database(postgres_url)
    database = open_database(Settings())

    with pytest.raises(DatabaseAway), database.transaction():
        database.insert("shares", thread_id="t", person="p")
        postgres.restart()

    assert database.rows("SELECT * FROM shares") == []
    database.close()


def test_a_database_without_an_encoding_keeps_text(project, postgres):
    project.use_database(postgres.new_database("TEMPLATE template0 ENCODING 'SQL_ASCII' LOCALE 'C'"))
    thread = project.open(Scripted()).new_thread()

    assert thread.send("grüße 日本").wait().status == "done"
    assert thread.info.title == "grüße 日本"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://bigtool:hunter2-wrong@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql://bigtool:{password}@127.0.0.1:{port}/hunter", '"hunter" does not exist'),
        ("postgresql://bigtool:my@hunter2@127.0.0.1:{port}/postgres", "percent-encode"),
        ("postgresql://bigtool:hunter2/x@127.0.0.1:{port}/postgres", "percent-encode"),
        ("postgresql://bigtool:hunter2%zz@127.0.0.1:{port}/postgres", "percent-encode"),
        ("postgresql+psycopg://bigtool:hunter2@127.0.0.1:{port}/postgres", "Write it as postgresql://"),
    ],
)
def test_a_wrong_url_names_the_cause_but_not_the_password(project, postgres, url, cause):
    project.use_database(url.format(port=postgres.port, password=postgres.password))

    with pytest.raises(ConfigError, match=cause) as refused:
        project.open()

    assert "hunter2" not in str(refused.value)
    assert postgres.password not in str(refused.value)


def test_the_password_is_hidden_in_what_tools_return(project, postgres, postgres_url):
    project.use_database(postgres_url)
    project.open()

    assert secrets.hide(f"PGPASSWORD={postgres.password}") == "PGPASSWORD=[hidden]"


def test_without_the_team_extra_the_error_names_it(project, postgres_url, monkeypatch):
    project.use_database(postgres_url)
    monkeypatch.delitem(sys.modules, "bigtool.storage.postgres", raising=False)
    monkeypatch.setitem(sys.modules, "psycopg", None)

    with pytest.raises(ConfigError, match=r'pip install "\.\[team\]"'):
        project.open()
