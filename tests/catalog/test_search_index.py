"""Indexing in the background, kept vectors, failing embedders and lessons."""

import threading
import zlib
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import pytest
from langchain_core.embeddings import Embeddings

from bigtool import secrets
from bigtool.catalog.search import Index, Progress
from bigtool.catalog.search.index import EMBED_BATCH
from bigtool.catalog.search.lessons import LESSONS_PER_TOOL
from bigtool.catalog.tool import Tool
from bigtool.storage.sqlite import SqliteDatabase

SYNONYMS = {"drizzle": "rain", "letter": "mail"}
WEATHER = Tool("s/weather", "s", "weather", "rain or sun", {})
POST = Tool("s/post", "s", "post", "deliver mail", {})
BANK = Tool("s/bank", "s", "bank", "move money", {})
TOOLS = [WEATHER, POST, BANK]


class WordEmbedder(Embeddings):
    """A random direction for each word. It knows two synonyms, which keywords don't."""

    def __init__(self, seed=0):
        self.seed = seed
        self.passages = []
        self.error = None
        self.before_query = self.before_passages = lambda: None

    def embed_query(self, text):
        self.before_query()
        return self._vector(text)

    def embed_documents(self, texts):
        self.before_passages()
        self.passages += texts
        return [self._vector(text) for text in texts]

    def _vector(self, text):
        if self.error:
            raise self.error
        seeds = [[self.seed, zlib.crc32(SYNONYMS.get(word, word).encode())] for word in text.split()]
        return sum(np.random.default_rng(seed).normal(size=256) for seed in seeds).tolist()


class Gate:
    """Holds up whoever calls it, once a number of calls have passed."""

    def __init__(self, passes=0):
        self.passes = passes
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self):
        self.passes -= 1
        if self.passes < 0:
            self.reached.set()
            assert self.opened.wait(60)


@pytest.fixture
def open_index(tmp_path):
    """Each index has its own connection to the one database, as another process would."""
    with ExitStack() as stack:

        def open_index(embedder, tools=TOOLS, wait=True):
            database = stack.enter_context(closing(SqliteDatabase(tmp_path)))
            index = stack.enter_context(closing(Index(database, embedder)))
            index.replace(tools)
            assert not wait or index.wait_until_indexed(60)
            return index

        yield open_index


def first(index, query):
    return next((hit.tool for hit in index.search(query, 1)), None)


def teach(index, tool, *requests):
    for request in requests:
        index.learn(tool.id, request)
    assert index.wait_until_indexed(60)


def test_keywords_work_while_the_embedder_downloads(open_index):
    embedder = WordEmbedder()
    embedder.before_query = download = Gate()
    index = open_index(embedder, wait=False)
    assert download.reached.wait(60)
    assert (first(index, "rain"), first(index, "drizzle")) == (WEATHER, None)
    assert not index.wait_until_indexed(0)
    assert index.progress() == Progress(0, 3, None)

    download.opened.set()
    assert index.wait_until_indexed(60)
    assert first(index, "drizzle") == WEATHER
    assert index.progress() == Progress(3, 3, None)


def test_a_tool_without_its_vector_yet_beats_unrelated_ones_that_have_theirs(open_index):
    embedder = WordEmbedder()
    embedder.before_passages = gate = Gate(passes=1)
    fillers = [Tool(f"a/{n}", "a", f"filler{n}", f"thing{n}", {}) for n in range(EMBED_BATCH * 3)]
    index = open_index(embedder, [*fillers, WEATHER], wait=False)
    assert gate.reached.wait(60)
    assert index.progress().embedded == EMBED_BATCH
    assert first(index, "will it rain") == WEATHER
    gate.opened.set()


def test_tools_that_arrive_during_indexing_are_embedded_too_and_none_twice(open_index):
    embedder = WordEmbedder()
    embedder.before_passages = gate = Gate()
    index = open_index(embedder, [WEATHER], wait=False)
    assert gate.reached.wait(60)
    index.replace(TOOLS)
    gate.opened.set()
    assert index.wait_until_indexed(60)
    assert (first(index, "drizzle"), first(index, "letter"), len(embedder.passages)) == (WEATHER, POST, 3)


def test_a_restart_embeds_nothing_and_a_change_only_what_changed(open_index):
    open_index(WordEmbedder()).close()
    embedder = WordEmbedder()
    index = open_index(embedder)
    assert (first(index, "drizzle"), embedder.passages) == (WEATHER, [])

    changed = replace(BANK, description="lend gold")
    index.replace([changed, POST])
    assert index.wait_until_indexed(60)
    assert embedder.passages == ["bank: lend gold"]
    assert (first(index, "gold"), first(index, "letter")) == (changed, POST)
    assert WEATHER not in [hit.tool for hit in index.search("rain", 5)]


def test_another_model_of_the_same_class_gets_its_own_vectors_and_lessons(open_index):
    teach(open_index(WordEmbedder(seed=1)), BANK, "drizzle")
    other = WordEmbedder(seed=2)
    assert first(open_index(other), "drizzle") == WEATHER
    assert len(other.passages) == 3


def test_without_an_embedder_it_runs_on_keywords_and_says_so(open_index):
    index = open_index(None)
    teach(index, BANK, "anything")
    assert (first(index, "rain"), index.lessons()) == (WEATHER, 0)
    assert "turned off" in index.progress().problem


def test_an_embedder_that_fails_is_reported_without_its_key_and_tried_again(open_index):
    secrets.remember("sk-embedder-key-123456")
    embedder = WordEmbedder()
    embedder.error = OSError("refused sk-embedder-key-123456")
    index = open_index(embedder)
    assert first(index, "rain") == WEATHER
    assert "refused" in index.progress().problem
    assert "123456" not in index.progress().problem

    embedder.error = None
    index.replace(TOOLS)
    assert index.wait_until_indexed(60)
    assert index.progress() == Progress(3, 3, None)


def test_a_search_outlives_an_outage_of_the_embedder(open_index):
    embedder = WordEmbedder()
    index = open_index(embedder)
    embedder.error = TimeoutError("too slow")
    assert first(index, "rain") == WEATHER
    assert "too slow" in index.progress().problem

    embedder.error = None
    assert first(index, "drizzle") == WEATHER
    assert index.wait_until_indexed(60)
    assert index.progress().problem is None


@pytest.mark.parametrize("answer", [[], [[1.0, 2.0]] * 3, [[float("nan")] * 256] * 3])
def test_unusable_vectors_are_refused(open_index, answer):
    embedder = WordEmbedder()
    embedder.embed_documents = lambda texts: answer
    index = open_index(embedder)
    assert index.progress().embedded == 0
    assert "256 numbers" in index.progress().problem
    assert first(index, "rain") == WEATHER


def test_closing_stops_the_indexing_without_waiting_out_the_embedder(open_index, monkeypatch):
    monkeypatch.setattr("bigtool.catalog.search.index.CLOSING_SECONDS", 0)
    embedder = WordEmbedder()
    embedder.before_passages = gate = Gate()
    others = set(threading.enumerate())
    index = open_index(embedder, [Tool(f"a/{n}", "a", f"tool{n}", "", {}) for n in range(100)], wait=False)
    assert gate.reached.wait(60)
    [worker] = [thread for thread in set(threading.enumerate()) - others if thread.name == "bigtool-index"]
    index.close()
    gate.opened.set()
    worker.join(60)
    assert len(embedder.passages) == EMBED_BATCH


def test_a_lesson_helps_its_tool_survives_a_restart_and_can_be_cleared(open_index, tmp_path):
    index = open_index(WordEmbedder())
    assert first(index, "drizzle fund savings") == WEATHER
    teach(index, BANK, "drizzle fund savings")
    assert first(index, "drizzle fund savings") == BANK
    assert not any(b"savings" in file.read_bytes() for file in tmp_path.iterdir())

    restarted = open_index(WordEmbedder())
    assert (first(restarted, "drizzle fund savings"), restarted.lessons()) == (BANK, 1)
    restarted.forget()
    assert (first(restarted, "drizzle fund savings"), restarted.lessons()) == (WEATHER, 0)


def test_an_odd_lesson_does_not_hide_a_tool(open_index):
    index = open_index(WordEmbedder())
    teach(index, WEATHER, "yes go ahead")
    assert first(index, "drizzle") == WEATHER


def test_refresh_picks_up_what_another_process_learned_and_forgot(open_index):
    here, there = open_index(WordEmbedder()), open_index(WordEmbedder())
    teach(there, BANK, "drizzle fund savings")
    here.refresh()
    assert first(here, "drizzle fund savings") == BANK
    there.forget()
    here.refresh()
    assert first(here, "drizzle fund savings") == WEATHER


def test_lessons_are_bounded_and_a_repeated_request_counts_once(open_index):
    index = open_index(WordEmbedder())
    teach(index, POST, "same words")
    teach(index, POST, "same words")
    teach(index, BANK, *(f"request{n}" for n in range(LESSONS_PER_TOOL + 5)))
    assert index.lessons() == 1 + LESSONS_PER_TOOL


def test_forgetting_covers_a_lesson_still_being_made(open_index):
    embedder = WordEmbedder()
    index = open_index(embedder)
    embedder.before_query = gate = Gate()
    index.learn(BANK.id, "private words")
    assert gate.reached.wait(60)
    index.forget()
    gate.opened.set()
    assert index.wait_until_indexed(60)
    assert index.lessons() == 0


@pytest.mark.parametrize(("spare", "is_whole", "embedded_again"), [(1, True, 2), (2, True, 0), (1, False, 0)])
def test_vectors_of_removed_tools_go_once_there_are_many(open_index, monkeypatch, spare, is_whole, embedded_again):
    monkeypatch.setattr("bigtool.catalog.search.vectors.SPARE", spare)
    index = open_index(WordEmbedder())
    index.replace([WEATHER], is_whole=is_whole)
    assert index.wait_until_indexed(60)

    after_restart = WordEmbedder()
    open_index(after_restart)
    assert len(after_restart.passages) == embedded_again
