"""Loads a folder of real API descriptions and checks them against its MANIFEST.json. Nothing is sent.

python benchmarks/openapi_corpus.py FOLDER
"""

import json
import re
import sys
import time
from pathlib import Path

from jsonschema import Draft202012Validator

from bigtool.catalog.sources.base import Source
from bigtool.catalog.sources.openapi import load
from bigtool.catalog.tool import Tool
from bigtool.settings import SourceSettings

CREDENTIALS = {"api_key", "authorization", "client_secret", "token"}


def faults_of(tool: Tool) -> list[str]:
    schema = tool.parameters
    checker = Draft202012Validator(Draft202012Validator.META_SCHEMA, format_checker=Draft202012Validator.FORMAT_CHECKER)
    refs = set(re.findall(r'"\$ref": "([^"]*)"', json.dumps(schema)))
    loose = refs - {f"#/$defs/{name}" for name in schema.get("$defs", {})}
    # A token in a path names a thing, such as the one to delete.
    exposed = [
        name for name in schema["properties"] if name.lower() in CREDENTIALS and f"{{{name}}}" not in tool.description
    ]
    return [
        *(f"invalid schema: {error.message}" for error in checker.iter_errors(schema)),
        *(f"{ref} points at nothing" for ref in loose),
        *(f"{name} is an argument" for name in exposed),
    ]


def check(folder: Path, entry: dict) -> list[str]:
    started = time.perf_counter()
    loaded = load(Source("api", SourceSettings(openapi=entry["file"]), folder, env={}))
    milliseconds = (time.perf_counter() - started) * 1000
    largest = max((len(json.dumps(tool.parameters)) for tool in loaded.tools), default=0)
    counts = f"{entry['operations']} | {len(loaded.tools)} | {len(loaded.problems)}"
    print(f"| {entry['file']} | {counts} | {milliseconds:.0f} | {largest / 1000:.1f} |")

    faults = [f"{tool.name}: {fault}" for tool in loaded.tools for fault in faults_of(tool)]
    lacks_files = any("absent" in quirk for quirk in entry["quirks"])
    for name, problem in loaded.problems.items():
        if not (lacks_files and "not in its folder" in problem):
            faults.append(f"{name}: {problem}")
    if len({tool.id for tool in loaded.tools}) + len(loaded.problems) != entry["operations"]:
        faults.append("the number of operations differs from the manifest")
    return [f"{entry['file']}: {fault}" for fault in faults]


def main(folder: Path) -> int:
    print("| File | Operations | Tools | Set aside | Load (ms) | Largest schema (kB) |\n|---|---|---|---|---|---|")
    entries = json.loads((folder / "MANIFEST.json").read_text(encoding="utf-8"))
    faults = [fault for entry in entries for fault in check(folder, entry)]
    print("\n".join(faults) or "No faults.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
