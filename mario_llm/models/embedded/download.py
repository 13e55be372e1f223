"""Fetch a model's files from the Hugging Face Hub, with progress as events and not as printed bars."""

import logging
import shutil
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.utils.tqdm import tqdm

from mario_llm.base.errors import UsageError
from mario_llm.base.events import Listener, Notice, Working
from mario_llm.base.text import one_line

# A missing configuration file is not worth announcing as a download of gigabytes.
_WEIGHT_SUFFIXES = (".safetensors", ".onnx")


def fetch(
    repo: str, files: Sequence[str], download_bytes: int, folder: Path, on_event: Listener
) -> dict[str, Path]:
    """Where each file lies: in the Hub's own cache if it is there already, or else in `folder`."""
    paths = {name: _in_hub_cache(repo, name) or folder / name for name in files}
    missing = [name for name, path in paths.items() if not path.is_file()]
    if not missing:
        return paths
    # The hub's client can't go on with what a killed process left half done.
    shutil.rmtree(folder / ".cache", ignore_errors=True)
    is_large = any(name.endswith(_WEIGHT_SUFFIXES) for name in missing)
    progress = _Progress(f"Downloading {repo}", download_bytes, on_event)
    if is_large:
        require_space(folder.parent, 2 * download_bytes)
        on_event(Notice(f"Downloading {repo} ({describe_size(download_bytes)}). This happens only once."))
    for name in missing:
        _download(repo, name, folder, progress)
    progress.finish()
    return paths


def describe_size(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def require_space(folder: Path, size: int) -> None:
    free = shutil.disk_usage(folder).free
    if free < size:
        raise UsageError(
            f"The model needs {describe_size(size)} in {folder}, and {describe_size(free)} is free. "
            "Free some space, or set MARIO_LLM_CACHE to a folder on another disk."
        )


class _Progress:
    def __init__(self, task: str, total: int, on_event: Listener) -> None:
        self._task = task
        self._total = total
        self._on_event = on_event
        self._done = 0.0

    def advance(self, size: float) -> None:
        self._done += size
        # The total is an estimate, and reaching it would end the task.
        self._on_event(Working(self._task, min(self._done, self._total - 1), self._total))

    def finish(self) -> None:
        self._on_event(Working(self._task, self._total, self._total))


def _in_hub_cache(repo: str, name: str) -> Path | None:
    found = huggingface_hub.try_to_load_from_cache(repo, name)
    return Path(found) if isinstance(found, str) else None


def _download(repo: str, name: str, folder: Path, progress: _Progress) -> None:
    class SilentBar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            progress.advance(n or 0)

    try:
        with _hub_silenced():
            huggingface_hub.hf_hub_download(repo, name, local_dir=folder, tqdm_class=SilentBar)
    # The client's failures share no base class: they come from httpx, from Rust and from the system.
    except Exception as error:
        if isinstance(error, OSError) and error.errno is not None and not isinstance(error, ConnectionError):
            raise
        raise UsageError(
            f"Can't download {repo} from the Hugging Face Hub: {one_line(str(error), 100).rstrip('.')}.\n"
            "Check the connection (and HF_HUB_OFFLINE), then try again. Only the first run needs a network."
        ) from error


@contextmanager
def _hub_silenced() -> Iterator[None]:
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
