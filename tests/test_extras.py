import sys
import tomllib
from pathlib import Path

import pytest

import mario_llm

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]


@pytest.mark.parametrize(
    ("extra", "package", "flags"),
    [
        ("hf", "transformers", {"model": "hf/org/name"}),
        ("cluster", "distributed", {"model": "blind/run", "scheduler": "tcp://127.0.0.1:1"}),
    ],
)
def test_without_an_extra_the_error_installs_its_packages_and_not_this_one(
    extra, package, flags, monkeypatch
):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(mario_llm.UsageError, match=f"{extra} extra") as caught:
        mario_llm.compare(**flags)
    packages = " ".join(f'"{requirement}"' for requirement in PROJECT["optional-dependencies"][extra])
    command = str(caught.value).splitlines()[1]
    assert "pip install" in command and sys.executable in command and command.endswith(packages)
