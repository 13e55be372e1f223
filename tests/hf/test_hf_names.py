"""All that is settled before torch is imported."""

from pathlib import Path

import huggingface_hub.constants
import pytest

from mario_llm.comparison.settings import read_comparison_file
from mario_llm.core.errors import UsageError
from mario_llm.core.events import Notice, Working
from mario_llm.llm.local.downloads import download_weights, require_model
from mario_llm.llm.specs import canonical_spec, is_tiny, open_model, public_spec
from mario_llm.llm.types import ModelOptions
from tests.support.hub import serve_hub


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    index = b'{"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}'
    files = {
        "org/sharded/config.json": b"{}",
        "org/sharded/model.safetensors.index.json": index,
        **{f"org/sharded/{name}.safetensors": name.encode() * 1_500_000 for name in ("1", "2", "x")},
    }
    refusals = {"org/gated": (401, "GatedRepo"), "org/typo": (401, "RepoNotFound"), "org/barred": (403, None)}
    with serve_hub(monkeypatch, files, refusals) as server:
        yield server


def test_a_folder_becomes_absolute_and_is_shown_by_its_name(tmp_path):
    name = "私の\u3000model 1"
    spec = canonical_spec(f" HF/./{name}/ ")
    assert spec == f"hf/{tmp_path / name}" == canonical_spec(spec)
    assert public_spec(spec) == f"hf/{name}"
    assert canonical_spec("hf/~/m") == f"hf/{Path.home() / 'm'}"
    assert public_spec(canonical_spec("hf/Org/Name-1.5")) == "hf/Org/Name-1.5"


def test_a_folder_in_a_comparisons_file_lies_beside_that_file(tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/arms.toml").write_text('models = ["hf/./mine", "hf/org/name"]', "utf-8")
    specs = [arm.options["model"] for arm in read_comparison_file(Path("study/arms.toml")).arms]
    assert specs == [f"hf/{tmp_path / 'study/mine'}", "hf/org/name"]


@pytest.mark.parametrize("spec", ["hf", "hf/gpt2", "hf/a/b/c", "hf/a b/c", "hf/./a\0b", "hf/https://x/a/b"])
def test_a_bad_name_is_shown_both_spellings(spec):
    with pytest.raises(UsageError, match=r"names no model.*hf/HuggingFaceTB/.*hf/\./my-model"):
        canonical_spec(spec)


@pytest.mark.parametrize("spec", ["Qwen/Qwen3-VL-4B-Instruct", "huggingface/Qwen/Qwen3-VL-4B-Instruct"])
def test_a_repository_without_hf_gets_a_hint(spec):
    with pytest.raises(UsageError, match="Did you mean 'hf/Qwen/Qwen3-VL-4B-Instruct'"):
        canonical_spec(spec)


def test_models_under_two_billion_parameters_are_tiny(tmp_path):
    tiny = ["SmolVLM-256M-Instruct", "SmolVLM2-500M-Video-Instruct", "SmolLM2-1.7B-Instruct", "gemma-3-1b-it"]
    others = ["Qwen3-VL-2B", "Qwen2.5-7B-Instruct-1M", "Phi-4-mini", "big-1bit", "Big-30B-A1B"]
    assert [name for name in tiny + others if is_tiny(f"hf/org-1m/{name}")] == tiny
    assert not is_tiny(f"hf/{tmp_path}/mine")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/model.safetensors").write_bytes(b"few")
    assert is_tiny(f"hf/{tmp_path}/mine")


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("org/gated", "gated.*HF_TOKEN"),
        ("org/typo", "has no model org/typo"),
        ("org/gguf", "no config.json.*llamacpp/"),
        ("org/barred", "Can't download org/barred.*403"),
        ("./absent", "no folder ./absent"),
        ("./my/empty", "no config.json"),
        ("my/empty", r"Write hf/\./my/empty"),
    ],
)
def test_a_model_that_cannot_be_had_is_explained(name, hint, tmp_path):
    (tmp_path / "my/empty").mkdir(parents=True)
    with pytest.raises(UsageError, match=hint):
        require_model(name)


def test_only_the_indexed_weights_are_downloaded_once_and_silently(hub, capfd):
    events = []
    require_model("org/sharded")
    download_weights("org/sharded", events.append)
    assert events[0] == Notice("Downloading org/sharded (3 MB). This happens only once.")
    assert events[-1] == Working("Downloading org/sharded", 3_000_000, 3_000_000)
    download_weights("org/sharded", pytest.fail)
    assert (hub.downloads, capfd.readouterr()) == (2, ("", ""))


def test_an_address_is_refused():
    with pytest.raises(UsageError, match="takes no --base-url"):
        open_model("hf/org/sharded", ModelOptions(base_url="http://localhost"))
