"""The time of a one-sentence search beside a bare matrix product and InMemoryStore, and the memory that it takes.

    python benchmarks/search_speed.py FOLDER

FOLDER holds tools.jsonl and queries.jsonl. Its tools are repeated under new names to fill the catalog.
"""

import argparse
import json
import resource
import sys
import time
import zlib
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import numpy as np
from langchain_core.embeddings import Embeddings
from langgraph.store.memory import InMemoryStore
from search_quality import LIMIT, Remembering, indexed, read_tools

from bigtool.catalog.search.evaluation import read_requests
from bigtool.catalog.search.words import sentences
from bigtool.catalog.tool import Tool

DIMENSIONS = 384
QUERIES = 200
STORE_QUERIES = 10
STORE_TOOLS = 10_000


class Synthetic(Remembering):
    """Random vectors for tools, which cost a search the same as real ones. Queries are embedded for real, once."""

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [np.random.default_rng(zlib.crc32(text.encode())).normal(size=DIMENSIONS).tolist() for text in texts]


def repeated(tools: list[Tool], size: int) -> list[Tool]:
    """Copies share no schema, or memory would be counted too low."""
    return [
        Tool(
            f"{tool.id}_{n}", "set", f"{tool.name}_{n}", f"{tool.description} ", json.loads(json.dumps(tool.parameters))
        )
        for n, tool in enumerate(islice(cycle(tools), size))
    ]


def milliseconds(work: Callable[[str], object], queries: list[str]) -> float:
    times = []
    for query in queries:
        start = time.perf_counter()
        work(query)
        times.append(time.perf_counter() - start)
    return 1000 * median(times)


def store_milliseconds(tools: list[Tool], embedder: Embeddings, queries: list[str]) -> float:
    store = InMemoryStore(index={"embed": embedder, "dims": DIMENSIONS, "fields": ["text"]})
    for tool in tools:
        store.put(("tools",), tool.id, {"text": f"{tool.name}: {tool.description}"})
    return milliseconds(lambda query: store.search(("tools",), query=query, limit=LIMIT), queries)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def report(tools: list[Tool], embedder: Embeddings, queries: list[str]) -> None:
    vectors = {query: np.array(embedder.embed_query(query), np.float32) for query in queries}
    with indexed(tools, embedder) as index:
        start = time.perf_counter()
        index.replace([*tools[1:], Tool("set/new", "set", "new", "A tool that was just added.", {})])
        index.wait_until_indexed()
        change, peak = time.perf_counter() - start, peak_megabytes()
        matrix = np.random.default_rng(0).random((len(tools), DIMENSIONS), np.float32)
        # The sides take turns, so that a busy moment costs both.
        rounds = [
            (
                milliseconds(lambda q: index.search(q, LIMIT), queries),
                milliseconds(lambda q: matrix @ vectors[q], queries),
            )
            for _ in range(5)
        ]
    search, product = map(median, zip(*rounds, strict=True))
    print(
        f"{len(tools):,} tools: search {search:.2f} ms, matrix product {product:.2f} ms, {search / product:.1f} times"
    )
    if len(tools) > STORE_TOOLS:
        print(f"  changing one tool {change:.1f} s, peak memory of the process {peak:,.0f} MB")
    else:
        store = store_milliseconds(tools, embedder, queries[:STORE_QUERIES])
        print(f"  InMemoryStore {store:.0f} ms, {store / search:.0f} times a search", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    requests = [request.query for request in read_requests(folder / "queries.jsonl")]
    queries = [request for request in requests if len(sentences(request)) == 1][:QUERIES]
    print(f"{len(queries)} one-sentence requests")
    for size in 100_000, STORE_TOOLS:  # the largest first, so that the peak of memory is its own
        report(repeated(read_tools(folder), size), Synthetic(), queries)


if __name__ == "__main__":
    main()
