"""Find a model's files, and say why when they can't be had."""

import json
import os
from contextlib import suppress
from pathlib import Path

import huggingface_hub
from huggingface_hub import errors

from mario_llm.base.errors import UsageError
from mario_llm.base.events import Listener
from mario_llm.base.text import one_line
from mario_llm.models.hf.names import is_folder
from mario_llm.models.hub import Download, download_failure, hub_silenced, in_hub_cache, require_space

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
