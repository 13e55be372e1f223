"""What `mario-llm models` lists."""

from dataclasses import dataclass

from mario_llm.models.embedded.catalog import EMBEDDED_MODELS
from mario_llm.models.endpoint import read_variable
from mario_llm.models.hf.names import FOR_A_CPU, FOR_A_GPU
from mario_llm.models.providers import load_providers
from mario_llm.models.specs import EMBEDDED, EMBEDDED_NAMES, HF


@dataclass(frozen=True)
class ProviderInfo:
    provider: str
    address: str | None
    """None for models that run in this process."""
    key_variable: str | None
    """None where no key is needed."""
    key_set: bool
    suggested: tuple[str, ...]
    """Whole specs, as `--model` takes them."""
    note: str


def list_models() -> list[ProviderInfo]:
    text_only = ", ".join(name for name, entry in EMBEDDED_MODELS.items() if not entry.vision)
    specs = tuple(f"{EMBEDDED}/{name}" for name in EMBEDDED_NAMES)
    note = f"On the CPU, with no key or server. mario is trained for the game. Text only: {text_only}."
    listed = [ProviderInfo(EMBEDDED, None, None, False, specs, note)]
    note = "Any transformers chat model, on the GPU if there is one. A folder: hf/./PATH. Needs the hf extra."
    listed.append(ProviderInfo(HF, None, None, False, (f"{HF}/{FOR_A_CPU}", f"{HF}/{FOR_A_GPU}"), note))
    for name, provider in load_providers().items():
        variable = provider.key_variable if provider.paid else ""
        specs = tuple(f"{name}/{model}" for model in provider.suggested)
        is_set = bool(read_variable(variable))
        listed.append(ProviderInfo(name, provider.address, variable or None, is_set, specs, provider.note))
    return listed
