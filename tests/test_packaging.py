"""The wheel is whole, and its command works far from the checkout.

To test another installation instead of the wheel, set MARIO_LLM_TEST_COMMAND to the path of its `mario-llm`.
"""

import json
import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.support.loopback import Loopback, in_turn
from tests.support.townsfolk import Townsfolk

ROOT = Path(__file__).parents[1]
MOVE = {"explanation": "平地", "reason": "進む", "action": "run right", "frames": 20}
HEAVY = {"anthropic", "av", "cv2", "distributed", "genai_prices", "gymnasium", "huggingface_hub", "IPython"}
HEAVY |= {
    "llguidance",
    "matplotlib",
    "numpy",
    "onnxruntime",
    "openai",
    "PIL",
    "scipy",
    "torch",
    "transformers",
}


def run(*command, **options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=environment, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def command(request, tmp_path_factory):
    """In an environment of its own, which borrows the dependencies but can't see the checkout."""
    if given := os.environ.get("MARIO_LLM_TEST_COMMAND"):
        return given
    home = tmp_path_factory.mktemp("environment")
    venv.create(home, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": home, "platbase": home})
    Path(paths["purelib"], "dependencies.pth").write_text(sysconfig.get_path("purelib"), "utf-8")
    python = Path(paths["scripts"], "python")
    run(python, "-m", "installer", "--no-compile-bytecode", request.getfixturevalue("wheel"), cwd=home)
    assert str(home) in run(python, "-c", "import mario_llm; print(mario_llm.__file__)", cwd=home).stdout
    return Path(paths["scripts"], "mario-llm")


@pytest.fixture
def folder(tmp_path):
    empty = tmp_path / "マリオ の フォルダ"
    empty.mkdir()
    return empty


@pytest.fixture
def mario(command, folder):
    return lambda *arguments: json.loads(run(command, *arguments, "--json", cwd=folder).stdout)


def test_the_wheel_carries_every_file_of_the_package_and_the_prompts(wheel):
    expected = {
        prefix + path.relative_to(ROOT).as_posix()
        for source, prefix in (("mario_llm", ""), ("prompts", "mario_llm/"))
        for path in (ROOT / source).rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_play_and_view(mario, folder):
    with Loopback(in_turn(MOVE)) as server:
        model = ("--model", "vllm/m", "--base-url", server.base_url("vllm"))
        played = mario("play", *model, "--max-decisions", "2", "--language", "Japanese")
    assert (played["decisions"], played["invalid_replies"]) == (2, 0)
    assert "Super Mario Bros" in server.calls[0].text
    assert (folder / played["video"]).stat().st_size > 10_000
    mario("view", "--no-open")
    assert "vllm/m" in (folder / played["run"] / "index.html").read_text("utf-8")


def test_compare_and_view(mario, folder):
    compared = mario("compare", "--model", "blind/run", "--episodes", "2", "--max-decisions", "3")
    assert {arm["episodes"] for arm in compared["arms"]} == {2}
    mario("view", compared["run"], "--no-open")
    assert "blind/run" in (folder / compared["run"] / "index.html").read_text("utf-8")


def test_a_bundled_town(mario):
    with Loopback(Townsfolk()) as server:
        model = ("--model", "vllm/m", "--base-url", server.base_url("vllm"))
        town = mario("town", "run", *model, "--hours", "1")
    assert (town["hours"], town["calls"], town["fallbacks"]) == (1, len(server.calls), 0)
    assert server.calls


def test_help_imports_nothing_heavy():
    done = run(sys.executable, "-X", "importtime", "-m", "mario_llm", "--help")
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in imported and "compare" in done.stdout
    assert imported & HEAVY == set()
