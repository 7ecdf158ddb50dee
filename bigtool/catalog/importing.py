"""Imports people's own code.

Each folder becomes a package of its own instead of joining sys.path. So two folders may both
have a `common.py`, a `json.py` shadows nothing, and one slow import holds up no other.
"""

import builtins
import importlib
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from bigtool.catalog.aliases import digest
from bigtool.errors import SourceError
from bigtool.text import error_text

PREFIX = "bigtool_user_"

_imported_code: dict[str, tuple[Path, bytes | None]] = {}  # by module name: its file, and what that held


def import_file_or_module(location: str, folder: Path) -> ModuleType:
    """A file is run afresh each time. A module, or a file's sibling, is run again once it has changed."""
    path = folder / Path(location).expanduser()
    is_module = all(part.isidentifier() for part in location.split(".")) and path.suffix.lower() != ".py"
    if not is_module and not path.is_file():
        raise SourceError(f"There is no Python file at {path}. Check the path.")
    importlib.invalidate_caches()
    try:
        return _import_module(location, folder.resolve()) if is_module else _run_file(path.resolve(), folder.resolve())
    except BaseException as error:  # sys.exit() too
        if isinstance(error, KeyboardInterrupt):
            raise
        raise SourceError(_explained(location, error)) from error


def _run_file(path: Path, folder: Path) -> ModuleType:
    stem = re.sub(r"\W", "_", path.stem)
    # Like a script's, its name isn't the one that siblings import it by: they never get it half run.
    return _run(f"{_package(path.parent, folder)}.{stem}__file", path)


def _import_module(name: str, folder: Path) -> ModuleType:
    package = _package(folder)
    if _is_sibling(package, name):
        return importlib.import_module(f"{package}.{name}")
    module = importlib.import_module(name)
    if (file := getattr(module, "__file__", None)) and file.endswith(".py"):
        _imported_code.setdefault(name, (Path(file), _code_in(Path(file))))
        if _has_changed(name):
            return _run(name, Path(file))
    return module


def _run(name: str, path: Path) -> ModuleType:
    loader = _Loader(name, str(path))
    module = importlib.util.module_from_spec(importlib.util.spec_from_loader(name, loader) or ModuleSpec(name, loader))
    sys.modules[name] = module
    loader.exec_module(module)
    return module


def _package(*folders: Path) -> str:
    """The name of the package that stands for these folders, emptied if any of its code has changed."""
    paths = list(dict.fromkeys(map(str, folders)))
    name = PREFIX + digest(os.pathsep.join(paths))
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    members = [member for member in list(_imported_code) if member.startswith(f"{name}.")]
    if any(map(_has_changed, members)):
        for member in [member for member in list(sys.modules) if member.partition(".")[0] == name]:
            sys.modules.pop(member, None)
            _imported_code.pop(member, None)
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = paths
    sys.modules.setdefault(name, importlib.util.module_from_spec(spec))
    return name


def _has_changed(name: str) -> bool:
    known = _imported_code.get(name)
    return known is not None and _code_in(known[0]) != known[1]


def _code_in(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _is_sibling(package: str, name: str) -> bool:
    top = name.partition(".")[0]
    if top in sys.stdlib_module_names or package not in sys.modules:
        return False
    if (sibling := PathFinder.find_spec(top, sys.modules[package].__path__)) is None:
        return False
    if sibling.origin is None:  # a folder without __init__.py gives way to an installed package
        return top not in sys.modules and importlib.util.find_spec(top) is None
    imported = getattr(sys.modules.get(top), "__file__", None)
    return imported is None or Path(imported).resolve() != Path(sibling.origin)


def _import(
    package: str, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
) -> ModuleType:
    """What the `import` statement does in people's code."""
    if level or not _is_sibling(package, name):
        return builtins.__import__(name, globals, locals, fromlist, level)
    module = builtins.__import__(f"{package}.{name}", globals, locals, fromlist)
    return module if fromlist else sys.modules[f"{package}.{name.partition('.')[0]}"]


class _Loader(SourceFileLoader):
    code: tuple[Path, bytes]

    def get_code(self, fullname: str | None) -> CodeType:
        """Never from a .pyc, which misses an edit of the same length within the same second."""
        self.code = Path(self.path), self.get_data(self.path)
        return compile(self.code[1], self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        if self.name.startswith(PREFIX):
            own_import = partial(_import, self.name.partition(".")[0])
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": own_import}
        super().exec_module(module)
        _imported_code[self.name] = self.code


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(PREFIX) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


def _explained(location: str, error: BaseException) -> str:
    cause, cure = error_text(error), "Correct it and reload."
    frames = [
        (frame.f_code.co_filename, line, frame.f_globals.get("__name__", ""))
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_name == "<module>" or frame.f_globals.get("__name__", "").startswith(PREFIX)
    ]
    own = [frame for frame in frames if frame[2].startswith(PREFIX)] or frames
    place = f"{own[-1][0]}, line {own[-1][1]}" if own else location
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        place, cause = f"{error.filename}, line {error.lineno}", f"{type(error).__name__}: {error.msg}"
    elif isinstance(error, ModuleNotFoundError):
        cure = "Check the name, or install it beside bigtool."
    elif isinstance(error, SystemExit):
        cause, cure = f"it exits when imported ({cause})", 'Put that under `if __name__ == "__main__":`.'
    return re.sub(rf"{PREFIX}\w+\.", "", f"Can't import {place}: {cause.rstrip('.')}. {cure}")
