"""The one folder that the file tools may touch, and that people upload to and download from."""

import os
from pathlib import Path

from bigtool.errors import InvalidInput, NotFound

LARGEST_FILE_MB = 200


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def files(self) -> list[str]:
        """The names that `read` takes."""
        paths = (Path(parent, name) for parent, _, names in os.walk(self.folder) for name in names)
        return sorted(
            path.relative_to(self.folder).as_posix()
            for path in paths
            if path.is_file() and path.resolve().is_relative_to(self.folder)
        )

    def read(self, name: str) -> bytes:
        path = self.path(name)
        try:
            if not path.is_file():
                raise NotFound(f'There is no file "{name}" in the workspace. Check the name.')
            check_size(name, path.stat().st_size, LARGEST_FILE_MB)
            return path.read_bytes()
        except OSError as error:
            raise InvalidInput(f'Can\'t read "{name}": {error.strerror}.') from None

    def save(self, name: str, data: bytes) -> None:
        path = self.path(name)
        check_size(name, len(data), LARGEST_FILE_MB)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        except OSError as error:
            raise InvalidInput(f'Can\'t save "{name}": {error.strerror}. Choose another name.') from None

    def path(self, name: str) -> Path:
        """Where the name leads, after links and "..". Refuses what is outside, and pipes, which could block."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            path = (self.folder / name).resolve()
            if not path.is_relative_to(self.folder):
                raise InvalidInput(f'"{name}" is outside the workspace. Use a path inside it, such as notes.txt.')
            if path.exists() and not (path.is_file() or path.is_dir()):
                raise InvalidInput(f'"{name}" is neither a file nor a folder. Choose another name.')
        except (OSError, ValueError, RuntimeError):
            raise InvalidInput(f"{name[:200]!r} can't name a file. Choose another name.") from None
        return path


def check_size(name: str, size: int, largest_mb: int) -> None:
    if size > largest_mb * 2**20:
        raise InvalidInput(f'"{name}" is over {largest_mb} MB, which is the limit. Split it up.')
