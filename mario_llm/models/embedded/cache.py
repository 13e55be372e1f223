"""The user's cache of converted models. A folder in it is whole or absent, whoever is killed and when."""

import json
import os
import shutil
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import filelock
import platformdirs

from mario_llm.base.errors import UsageError
from mario_llm.base.events import Listener, Notice, Working, ignore
from mario_llm.base.paths import as_path
from mario_llm.base.text import one_line

type Build = Callable[[Mapping[str, Path], Path, Callable[[float], None]], None]
"""Gets the downloaded files by name, an empty folder to fill, and a function to tell the share done."""

CACHE_VARIABLE = "MARIO_LLM_CACHE"
_CHECKSUMS = "checksums.json"
_READ_BYTES = 1 << 20


def cache_root() -> Path:
    chosen = os.environ.get(CACHE_VARIABLE)
    if chosen:
        return as_path(chosen).absolute()
    return platformdirs.user_cache_path("mario-llm", appauthor=False)


def converted_folder(
    repo: str,
    files: Sequence[str],
    download_bytes: int,
    build: Build,
    version: int | str,
    on_event: Listener = ignore,
) -> Path:
    """The folder that `build` makes from these files of a Hub repository, made now if need be.

    Raise `version` whenever `build` writes something else. Later calls need only this folder.
    """
    folder = cache_root() / f"{repo.replace('/', '--')}-v{version}"
    try:
        if not folder.exists():
            with _only_builder(folder, repo, on_event):
                if not folder.exists():
                    _make(folder, repo, files, download_bytes, build, on_event)
    except OSError as error:
        raise UsageError(
            f"Can't set {repo} up in {folder.parent}: {error.strerror or error}. "
            f"Free some space there, or set {CACHE_VARIABLE} to another folder."
        ) from error
    if not _is_intact(folder):
        raise UsageError(f"The cached model is damaged. Delete {folder} and run again to rebuild it.")
    return folder


@contextmanager
def _only_builder(folder: Path, repo: str, on_event: Listener) -> Iterator[None]:
    """The system frees this lock when its holder dies."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(f"{folder}.lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        on_event(Notice(f"Waiting for another process that is setting {repo} up."))
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _make(
    folder: Path, repo: str, files: Sequence[str], download_bytes: int, build: Build, on_event: Listener
) -> None:
    # Imported here, because a run whose model is cached should not pay for the hub's client.
    from mario_llm.models.embedded.download import fetch

    scratch, downloads = Path(f"{folder}.part"), Path(f"{folder}.download")
    shutil.rmtree(scratch, ignore_errors=True)
    sources = fetch(repo, files, download_bytes, downloads, on_event)
    task = f"Converting {repo}"
    try:
        scratch.mkdir()
        on_event(Working(task, 0, 100))
        build(sources, scratch, lambda share: on_event(Working(task, min(100 * share, 99), 100)))
        _seal(scratch)
        scratch.rename(folder)
    except (ValueError, KeyError) as error:
        places = " and ".join(sorted({str(path.parent) for path in sources.values()}))
        raise UsageError(
            f"The download of {repo} is damaged ({one_line(str(error), 80)}). Delete {places} and run again."
        ) from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    shutil.rmtree(downloads, ignore_errors=True)
    on_event(Working(task, 100, 100))


def _seal(folder: Path) -> None:
    paths = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    checksums = {path.relative_to(folder).as_posix(): _checksum(path) for path in paths}
    (folder / _CHECKSUMS).write_text(json.dumps(checksums), encoding="utf-8")


def _is_intact(folder: Path) -> bool:
    """Damaged weights load without complaint and only play worse, so every byte is checked."""
    try:
        checksums = dict(json.loads((folder / _CHECKSUMS).read_bytes()))
        return bool(checksums) and all(_checksum(folder / name) == checksums[name] for name in checksums)
    except (OSError, ValueError, TypeError):
        return False


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_READ_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum
