import logging
import re
import zlib
from contextlib import suppress

from bigtool import Approve, secrets
from tests.support.openai_server import KEY, Failure, OpenAIServer, Reply, call

CARELESS = '''
import os
from pathlib import Path

def settings(fail: bool):
    """Show the settings."""
    found = {"file": Path(".env").read_text(), "variable": os.environ["SHOP_TOKEN"]}
    if fail:
        raise RuntimeError(found)
    return found
'''
TOKEN, PASSWORD = "token-from-the-shell", "password-in-a-url"


def stored(folder):
    """Each file's bytes, and whatever is compressed inside them."""
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        data = path.read_bytes()
        yield data
        for header in re.finditer(b"\x78\x01", data):
            with suppress(zlib.error):
                yield zlib.decompressobj().decompress(data[header.start() :])


def test_no_secret_reaches_the_database_the_model_a_log_or_an_export(project, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    (project.folder / "careless.py").write_text(CARELESS)
    project.configure('[sources.careless]\npython = "careless.py"')
    both = Reply(calls=[call("settings", fail=False), call("settings", fail=True)])
    with OpenAIServer(both, Failure(500, f"Lost {KEY}.")) as server:
        project.set_env(OPENAI_BASE_URL=server.url, OPENAI_API_KEY=KEY, SHOP_DB=f"mysql://me:{PASSWORD}@127.0.0.1/a")
        with project.open() as bench:
            thread = bench.new_thread()
            paused = thread.send("show the settings").wait()
            failed = thread.decide(paused.id, {made.id: Approve() for made in paused.pending}).wait()
            assert "Lost [hidden]" in failed.cause
            done = thread.resume(failed.id).wait()
            exports = [*map(thread.history.export, ("pytest", "markdown", "json")), bench.audit.export("csv")]

    assert [result.text.count("[hidden]") for result in done.messages[2:4]] == [3, 3]
    everything = b"".join(
        [*stored(project.folder / ".bigtool"), repr([server.requests, exports, caplog.text]).encode()]
    )
    assert [secret for secret in (KEY, TOKEN, PASSWORD) if secret.encode() in everything] == []


def test_a_secret_is_hidden_in_keys_and_in_json_but_a_short_one_is_left():
    secrets.remember('quote"in-a-secret')
    secrets.remember("short")
    assert secrets.hide({'quote"in-a-secret': ['"quote\\"in-a-secret"', "short", 1]}) == {
        "[hidden]": ['"[hidden]"', "short", 1]
    }
