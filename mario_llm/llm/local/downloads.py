"""Fetch a model from the Hugging Face Hub, and keep what is made of it in the user's cache."""

import json
import logging
import os
import shutil
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import huggingface_hub
import platformdirs
from huggingface_hub import errors
from huggingface_hub.utils.tqdm import tqdm

from mario_llm.core.errors import UsageError
from mario_llm.core.events import Listener, Notice, Working, ignore
from mario_llm.core.files import as_path
from mario_llm.core.text import one_line
from mario_llm.llm.local.names import is_folder

# § Fetch a model's files from the Hugging Face Hub, with progress as events and not as printed bars.


def describe_size(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def require_space(folder: Path, size: int, variable: str) -> None:
    """`variable` is the setting that moves the folder."""
    free = shutil.disk_usage(folder).free
    if free < size:
        raise UsageError(
            f"The model needs {describe_size(size)} in {folder}, and {describe_size(free)} is free. "
            f"Free some space, or set {variable} to a folder on another disk."
        )


class Download:
    """Of some files of one repository, shown as one task."""

    def __init__(self, repo: str, total: int, on_event: Listener) -> None:
        self._repo = repo
        self._task = f"Downloading {repo}"
        self._total = total
        self._on_event = on_event
        self._done = 0.0

    def announce(self) -> None:
        self._on_event(Notice(f"{self._task} ({describe_size(self._total)}). This happens only once."))

    def fetch(self, name: str, folder: Path | None = None) -> None:
        """Without a folder, into the Hub's own cache."""
        _download(self._repo, name, folder, self)

    def advance(self, size: float) -> None:
        self._done += size
        # The total is an estimate, and reaching it would end the task.
        self._on_event(Working(self._task, min(self._done, self._total - 1), self._total))

    def finish(self) -> None:
        self._on_event(Working(self._task, self._total, self._total))


def in_hub_cache(repo: str, name: str) -> Path | None:
    found = huggingface_hub.try_to_load_from_cache(repo, name)
    return Path(found) if isinstance(found, str) else None


def _download(repo: str, name: str, folder: Path | None, progress: Download) -> None:
    class SilentBar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            progress.advance(n or 0)

    try:
        with hub_silenced():
            huggingface_hub.hf_hub_download(repo, name, local_dir=folder, tqdm_class=SilentBar)
    # The client's failures share no base class: they come from httpx, from Rust and from the system.
    except Exception as error:
        if isinstance(error, OSError) and error.errno is not None and not isinstance(error, ConnectionError):
            raise
        raise download_failure(repo, error) from error


def download_failure(repo: str, error: Exception) -> UsageError:
    problem = one_line(str(error.__cause__ or error), 100).rstrip(".")
    return UsageError(
        f"Can't download {repo} from the Hugging Face Hub: {problem}.\n"
        "Check the connection (and HF_HUB_OFFLINE), then try again. Only the first run needs a network."
    )


@contextmanager
def hub_silenced() -> Iterator[None]:
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


# § The user's cache of converted models. A folder in it is whole or absent, whoever is killed and when.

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


# § Gather the files that a conversion starts from.

# A missing configuration file is not worth announcing as a download of gigabytes.
_WEIGHT_SUFFIXES = (".safetensors", ".onnx")


def fetch(
    repo: str, files: Sequence[str], download_bytes: int, folder: Path, on_event: Listener
) -> dict[str, Path]:
    """Where each file lies: in the Hub's own cache if it is there already, or else in `folder`."""
    paths = {name: in_hub_cache(repo, name) or folder / name for name in files}
    missing = [name for name, path in paths.items() if not path.is_file()]
    if not missing:
        return paths
    # The hub's client can't go on with what a killed process left half done.
    shutil.rmtree(folder / ".cache", ignore_errors=True)
    is_large = any(name.endswith(_WEIGHT_SUFFIXES) for name in missing)
    download = Download(repo, download_bytes, on_event)
    if is_large:
        require_space(folder.parent, 2 * download_bytes, CACHE_VARIABLE)
        download.announce()
    for name in missing:
        download.fetch(name, folder)
    download.finish()
    return paths


# § Find a model's files, and say why when they can't be had.

_CONFIG = "config.json"
_WEIGHTS = "model.safetensors"
_NOT_TRANSFORMERS = (
    f"has no {_CONFIG}, so it is no transformers model. A GGUF file needs ollama/ or llamacpp/."
)


def require_model(name: str) -> None:
    """Costs one small download, and no import of torch."""
    if is_folder(name):
        if not os.path.isdir(name):  # noqa: PTH112 (Path's twin raises on a long name)
            raise UsageError(
                f"There is no folder {one_line(name, 200)}. Give one that save_pretrained wrote."
            )
        if not Path(name, _CONFIG).is_file():
            raise UsageError(f"{name} {_NOT_TRANSFORMERS}")
    elif Path(name).is_dir():
        # transformers would take the folder, and the run would name a model that never played.
        raise UsageError(
            f"There is a folder {name} here. Write hf/./{name} for it, or move it to use the Hub."
        )
    else:
        _fetch_config(name)


def download_weights(name: str, on_event: Listener) -> None:
    """transformers would fetch them too, but with no progress that a listener can show."""
    if is_folder(name):
        return
    try:
        with hub_silenced():
            missing = _missing_weights(name)
    except Exception:  # noqa: BLE001 (weights in another format, or no network: transformers will tell)
        return
    if not missing:
        return
    size = sum(missing.values())
    require_space(Path(huggingface_hub.constants.HF_HUB_CACHE), size, "HF_HOME")
    download = Download(name, size, on_event)
    download.announce()
    for file in missing:
        download.fetch(file)
    download.finish()


def _missing_weights(repo: str) -> dict[str, int]:
    """With their sizes."""
    with suppress(errors.RemoteEntryNotFoundError):
        return _missing_of(repo, [_WEIGHTS])
    index = Path(huggingface_hub.hf_hub_download(repo, f"{_WEIGHTS}.index.json"))
    return _missing_of(repo, sorted(set(json.loads(index.read_bytes())["weight_map"].values())))


def _missing_of(repo: str, files: list[str]) -> dict[str, int]:
    return {
        file: huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(repo, file)).size or 0
        for file in files
        if in_hub_cache(repo, file) is None
    }


def _fetch_config(repo: str) -> None:
    try:
        with hub_silenced():
            huggingface_hub.hf_hub_download(repo, _CONFIG)
    except errors.GatedRepoError as error:
        raise UsageError(
            f"{repo} is gated. Accept its terms at https://huggingface.co/{repo}, and set HF_TOKEN."
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise UsageError(
            f"The Hugging Face Hub has no model {repo}. Check the spelling; a private one needs HF_TOKEN."
        ) from error
    except errors.RemoteEntryNotFoundError as error:
        raise UsageError(f"{repo} {_NOT_TRANSFORMERS}") from error
    except Exception as error:
        raise download_failure(repo, error) from error
