"""Fetch a model's files from the Hugging Face Hub, with progress as events and not as printed bars."""

import logging
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.utils.tqdm import tqdm

from mario_llm.base.errors import UsageError
from mario_llm.base.events import Listener, Notice, Working
from mario_llm.base.text import one_line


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
