"""The models that `local/NAME` and `hf/ORG/NAME` can name. This loads no runtime."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from mario_llm.core.errors import UsageError
from mario_llm.core.files import as_path
from mario_llm.core.text import one_line

# § The models that `local/NAME` can name.


@dataclass(frozen=True)
class CatalogEntry:
    repo: str
    vision: bool
    download_bytes: int


EMBEDDED_MODELS: dict[str, CatalogEntry] = {
    "smolvlm2-500m": CatalogEntry("HuggingFaceTB/SmolVLM2-500M-Video-Instruct", True, 2_034_000_000),
    "smolvlm-256m": CatalogEntry("HuggingFaceTB/SmolVLM-256M-Instruct", True, 517_000_000),
    "smollm2-1.7b": CatalogEntry("HuggingFaceTB/SmolLM2-1.7B-Instruct", False, 3_425_000_000),
    "smollm2-135m": CatalogEntry("HuggingFaceTB/SmolLM2-135M-Instruct", False, 271_000_000),
}


# § What follows `hf/`: a repository of the Hub, or a folder.

FOR_A_CPU = "HuggingFaceTB/SmolVLM-256M-Instruct"
FOR_A_GPU = "Qwen/Qwen3-VL-4B-Instruct"

_REPOSITORY = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_FOLDER_START = re.compile(r"[./\\~]|[A-Za-z]:[/\\]")
_CONTROL_CODE = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_SIZE_IN_NAME = re.compile(r"(\d+(?:\.\d+)?)([mb])(?![a-z])", re.IGNORECASE)
_TINY_PARAMETERS = 2e9
_TINY_BYTES = 2 * _TINY_PARAMETERS


def is_folder(name: str) -> bool:
    return _FOLDER_START.match(name) is not None


def is_repository(name: str) -> bool:
    return _REPOSITORY.fullmatch(name) is not None


def canonical_name(name: str) -> str:
    """A folder becomes absolute, so that a run resumes from anywhere."""
    if is_folder(name) and not _CONTROL_CODE.search(name):
        return os.path.abspath(as_path(name))  # noqa: PTH100 (Path's twin follows links)
    if not is_repository(name := name.rstrip("/")):
        raise UsageError(
            f"{one_line(f'hf/{name}', 100)!r} names no model. Write it like hf/{FOR_A_CPU}, "
            "or like hf/./my-model for a folder."
        )
    return name


def public_name(name: str) -> str:
    """Without the folders of the user's machine."""
    return PureWindowsPath(name).name if is_folder(name) else name


def is_tiny(name: str) -> bool:
    """Judged by the size in the name, as in SmolVLM-256M, or else by the weights in a folder."""
    sizes = _SIZE_IN_NAME.findall(PureWindowsPath(name).name)
    if sizes:
        return all(
            float(number) * (1e6 if unit in "mM" else 1e9) < _TINY_PARAMETERS for number, unit in sizes
        )
    weights = Path(name).glob("*.safetensors") if is_folder(name) else ()
    return 0 < sum(path.stat().st_size for path in weights if path.is_file()) < _TINY_BYTES
