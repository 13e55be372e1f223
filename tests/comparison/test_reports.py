import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import matplotlib
import pytest
from PIL import Image

import mario_llm
from mario_llm import UsageError
from mario_llm.comparison.cluster import Mirror, apply
from mario_llm.comparison.statistics import Mean
from mario_llm.comparison.summary import summarise
from mario_llm.core.run import Run
from mario_llm.report.plots import write_plots
from mario_llm.report.tables import write_tables
from tests.support.loopback import Loopback
from tests.support.mario import by_picture

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "compare-format-1"
NAME = "=試験 $\\bad{$ | <b>*x*"


@pytest.fixture
def oddly_named():
    summary = summarise(Run(FORMAT_1))
    first = replace(summary.arms[0], name=NAME, curve=(Mean(1, (0, 2)), Mean(3, None)))
    return replace(summary, arms=(first, *summary.arms[1:]))


def test_a_format_1_comparison_is_read_and_extended(tmp_path):
    shutil.copytree(FORMAT_1, tmp_path / "c")
    with Loopback(by_picture) as server:
        result = mario_llm.resume(tmp_path / "c", max_decisions=2, base_url=server.base_url("vllm"))
    assert [(arm.name, arm.episodes) for arm in result.arms[:2]] == [("vllm/m", 1), ("blind/random", 1)]
    assert (result.episodes[0].calls, len(server.calls)) == (2, 1)


def test_a_comparison_keeps_its_scoring_version_for_new_episodes_and_arms(tmp_path):
    run = shutil.copytree(FORMAT_1, tmp_path / "c")
    with Loopback(by_picture) as server:
        result = mario_llm.resume(run, episodes=2, model="vllm/new", base_url=server.base_url("vllm"))
    assert [Run(path.parent).manifest["scoring"] for path in run.rglob("run.json")] == [1] * 11
    assert all("runs at 60 frames a second" in call.text for call in server.calls)
    assert any("scoring version 1" in warning for warning in result.warnings)


def test_an_episode_of_another_scoring_version_is_not_scored(tmp_path):
    run = shutil.copytree(FORMAT_1, tmp_path / "c")
    manifest = run / "episodes/01-vllm-m/1-1/1/run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | {"scoring": 2}), encoding="utf-8")
    assert summarise(Run(run)).episodes[0].missing == "scoring version 2, in a comparison of version 1"


@pytest.mark.parametrize(
    ("old", "new"), [('"01-vllm-m"', '"../m"'), ('"memory": null', '"memory": "../m.db"')]
)
def test_a_shared_comparison_reaches_no_file_outside_itself(old, new, tmp_path):
    manifest = shutil.copytree(FORMAT_1, tmp_path / "c") / "run.json"
    manifest.write_text(manifest.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    with pytest.raises(UsageError, match="damaged"):
        mario_llm.resume(tmp_path / "c", episodes=2)


def test_a_damaged_episode_is_missing(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "c")
    (folder / "episodes/01-vllm-m/1-1/1/steps.jsonl").write_text("?\n", encoding="utf-8")
    summary = summarise(Run(folder))
    assert (summary.missing, summary.arms[0].progress_mean) == (1, None)


def test_names_stay_text_in_spreadsheets_and_markdown(oddly_named, tmp_path):
    write_tables(oddly_named, tmp_path)
    with (tmp_path / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        overall, on_stage, *_ = csv.DictReader(file)
    assert (overall["arm"], on_stage["stage"]) == (f"'{NAME}", "W1-1")
    assert float(overall["progress_mean"]) == oddly_named.arms[0].progress_mean
    assert r"| =試験 \$\\bad{\$ \| &lt;b&gt;\*x\* |" in (tmp_path / "results.md").read_text(encoding="utf-8")


def test_four_plots_are_drawn_and_matplotlib_is_left_as_it_was(oddly_named, tmp_path):
    settings = json.dumps(dict.copy(matplotlib.rcParams), default=repr)
    paths = write_plots(oddly_named, tmp_path)
    assert [path.name for path in paths] == ["progress.png", "cost.png", "deaths.png", "learning.png"]
    for path in paths:
        with Image.open(path) as picture:
            assert picture.width >= 1000
    assert json.dumps(dict.copy(matplotlib.rcParams), default=repr) == settings


def test_a_mirror_sends_each_line_once_and_mends_a_torn_one(tmp_path):
    client, worker = tmp_path / "client", tmp_path / "worker"
    client.mkdir()
    (client / "calls.jsonl").write_bytes(b"one\ntw")
    (client / "memory.db").write_bytes(b"old")
    (client / "memory.db-journal").write_bytes(b"hot")
    apply(Mirror(client).changes(), worker)
    mirror = Mirror(worker)
    mirror.changes()
    (worker / "calls.jsonl").write_bytes(b"one\ntwo\n")
    (worker / "memory.db").write_bytes(b"new")
    (worker / "memory.db-journal").unlink()
    changes = mirror.changes()
    apply(changes, client)
    assert (changes[0].data, mirror.changes()) == (b"two\n", [])
    assert {path.name: path.read_bytes() for path in client.iterdir()} == {
        "calls.jsonl": b"one\ntwo\n",
        "memory.db": b"new",
    }
