"""The models that `local/NAME` can name."""

from dataclasses import dataclass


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
