"""langchain-community's file toolkit, confined to the workspace. That package is used nowhere else."""

import difflib
from dataclasses import replace
from functools import partial
from pathlib import Path

from langchain_core.tools import BaseTool

from bigtool.catalog.builtin.workspace import LARGEST_FILE_MB, Workspace, check_size
from bigtool.catalog.sources.python import as_tool
from bigtool.catalog.tool import Arguments, Result, Tool
from bigtool.errors import BigtoolError, InvalidInput
from bigtool.settings import Settings

__all__ = ["Workspace", "load"]

LARGEST_TEXT_MB = 5
MOST_DIFF_LINES = 2000  # comparing lines takes quadratic time

_DESCRIPTIONS = {
    "read_file": "Read a text file in the workspace and show its contents.",
    "list_directory": "List the files and folders in the workspace, or in one of its folders.",
    "file_search": "Find files in the workspace whose names match a pattern, such as *.csv.",
    "write_file": "Write text to a file in the workspace: create it, overwrite it or append to it.",
    "copy_file": "Copy a file within the workspace.",
    "move_file": "Move or rename a file within the workspace.",
    "file_delete": "Delete (remove) a file from the workspace.",
}
_READERS = {"read_file", "list_directory", "file_search"}


def load(settings: Settings) -> list[Tool]:
    from langchain_community.agent_toolkits.file_management.toolkit import FileManagementToolkit

    workspace = Workspace(settings.workspace)
    toolkit = FileManagementToolkit(root_dir=str(workspace.folder), selected_tools=list(_DESCRIPTIONS))
    return [
        replace(
            as_tool(f"files/{tool.name}", "files", tool),
            description=_DESCRIPTIONS[tool.name],
            run=partial(_run, workspace, tool),
            effect="reads" if tool.name in _READERS else "writes",
            preview=partial(_diff, workspace) if tool.name == "write_file" else None,
        )
        for tool in toolkit.get_tools()
    ]


def _run(workspace: Workspace, tool: BaseTool, args: Arguments) -> Result:
    try:
        paths = {key: workspace.path(value) for key, value in args.items() if key.endswith("_path")}
        folder = workspace.path(".")
        _check(workspace, tool.name, args, paths)
    except BigtoolError as error:
        return Result(str(error), error=True)
    text = str(tool.invoke(args))
    # The toolkit reports failure as text, and a file may begin with the same word.
    if not text.startswith("Error: ") or (tool.name == "read_file" and _begins_with_error(paths["file_path"])):
        return Result(text.removeprefix("\ufeff"))
    return Result(text.removeprefix("Error: ").replace(f"{folder}/", ""), error=True)


def _check(workspace: Workspace, tool: str, args: Arguments, paths: dict[str, Path]) -> None:
    if tool == "write_file":
        # The toolkit empties the file before it finds out that it can't encode the text.
        if any("\ud800" <= character <= "\udfff" for character in set(args["text"])):
            raise InvalidInput("The text holds half of a Unicode character. Remove it.")
        check_size(args["file_path"], len(args["text"].encode()), LARGEST_TEXT_MB)
    elif tool == "read_file":
        _text_of(paths["file_path"], args["file_path"])
    elif tool in ("copy_file", "move_file"):
        source, destination = paths["source_path"], paths["destination_path"]
        if destination.is_dir():  # the file keeps its name there, which may be that of a link
            workspace.path(str(destination.relative_to(workspace.folder) / source.name))
        if tool == "copy_file" and source.is_file():
            check_size(args["source_path"], source.stat().st_size, LARGEST_FILE_MB)


def _text_of(path: Path, name: str) -> str:
    """Empty where there is no such file."""
    try:
        if not path.is_file():
            return ""
        check_size(name, path.stat().st_size, LARGEST_TEXT_MB)
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise InvalidInput(f'"{name}" is not UTF-8 text. Save it as UTF-8.') from None
    except OSError as error:
        raise InvalidInput(f'Can\'t read "{name}": {error.strerror}.') from None


def _begins_with_error(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(b"Error: ")


def _diff(workspace: Workspace, args: Arguments) -> str:
    """Arguments may be incomplete: a card shows this while a person edits them."""
    name, text = args.get("file_path"), args.get("text")
    if not isinstance(name, str) or not isinstance(text, str):
        return ""
    try:
        old = _text_of(workspace.path(name), name)
    except BigtoolError as error:
        return f"No diff: {error}"
    before, after = old.splitlines(keepends=True), (old + text if args.get("append") else text).splitlines(True)
    if min(len(before), len(after)) > MOST_DIFF_LINES:
        return f'No diff: "{name}" is too long. It has {len(before):,} lines, and would have {len(after):,}.'
    lines = difflib.unified_diff(before, after, f"a/{name}", f"b/{name}")
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
