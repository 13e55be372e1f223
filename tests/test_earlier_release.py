"""A play, a memory, a comparison and a town that commit c2fc83b made open, and go on as they did there.

The archive holds each as it was stopped, the memory's export, and under `resumed/` the steps and ticks that
c2fc83b wrote when it was given the `resume` commands below, against the same stand-ins.
"""

import json
import re
import tarfile
from pathlib import Path

import av
import pytest

import mario_llm
from tests.support.command import run_here
from tests.support.deterministic import PIT, player, use_hashed_embedder
from tests.support.loopback import Loopback
from tests.support.providers import use_fake_keys
from tests.support.townsfolk import Townsfolk


@pytest.fixture(autouse=True)
def _unpacked(monkeypatch, tmp_path):
    use_fake_keys(monkeypatch)
    monkeypatch.chdir(tmp_path)
    with tarfile.open(Path(__file__).parent / "fixtures" / "made-by-c2fc83b.tar.xz") as archive:
        archive.extractall(filter="data")


def output_of(command):
    done = run_here(f"{command} --json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def without_scores(path):
    return re.sub(r'"scores": \{[^}]*\}', "", path.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("run", "flags", "script", "calls"),
    [
        ("play", "--max-decisions 16 --no-video", player, 7),
        ("comparison", "--episodes 2 --max-decisions 3", player, 6),
        ("town", "--no-video", Townsfolk(talkative=1), 2),
    ],
    ids=["play", "comparison", "town"],
)
def test_it_goes_on_as_it_did_and_pays_for_no_call_twice(run, flags, script, calls, monkeypatch):
    if run == "town":
        use_hashed_embedder(monkeypatch)
    with Loopback(script) as server:
        output_of(f"resume {run} {flags} --base-url {server.base_url('vllm')}")
    assert len(server.calls) == calls
    expected = list(Path("resumed", run).rglob("*.jsonl"))
    assert expected
    for path in expected:
        assert without_scores(path.relative_to("resumed")) == without_scores(path)


@pytest.mark.parametrize(
    ("run", "shown"),
    [("play", "Failure 3076212449."), ("comparison", "blind/hop"), ("town", "read your first chapter")],
    ids=["play", "comparison", "town"],
)
def test_it_is_filmed_and_viewed(run, shown):
    lanes = sorted(Path(run).glob("episodes/*/1-1/1"))[:2] or [run]
    with av.open(mario_llm.video(*lanes, deaths=False if run == "play" else None)) as video:
        assert video.streams.video[0].frames > 50
        assert next(video.decode(video=0)).to_ndarray().std() > 20
    assert shown in mario_llm.view(run, no_open=True).read_text(encoding="utf-8")


def test_the_town_is_reported():
    report = mario_llm.town_report("town")
    assert (report.residents, report.calls, report.edits, report.interview_calls) == (3, 13, 1, 1)


def test_the_memory_is_exported_as_it_was_and_recalled_also_after_an_import():
    assert output_of("memory export --memory play/memory.db") == json.loads(Path("memory.json").read_bytes())
    output_of("memory import memory.json --memory new.db")
    for memory in ("play/memory.db", "new.db"):
        assert [note.text for note in mario_llm.memory_recall(PIT, memory=memory)] == [
            "助走をつけて跳ぶ",
            "Jump before whatever blocks the way.",
        ]
