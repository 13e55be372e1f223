"""Gather the files that a conversion starts from."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from mario_llm.base.events import Listener
from mario_llm.models.embedded.cache import CACHE_VARIABLE
from mario_llm.models.hub import Download, in_hub_cache, require_space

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
