import json
import random
import shutil
import threading
import time
from pathlib import Path

import pytest

import mario_llm
from mario_llm import UsageError
from mario_llm.core.run import reopen_run
from tests.support.loopback import Loopback, error, in_turn
from tests.support.mario import by_picture, play_with, pupil, start_command, steps_of
from tests.support.providers import use_fake_keys

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "run-format-1"


def kill_midway(script, flags, folder, after_calls, delay=0.0):
    """Play in a process of its own, kill it, and resume. Returns its exit code and every call made."""
    reached = threading.Event()

    def watched(call):
        if call.number == after_calls:
            reached.set()
        return script(call)

    with Loopback(watched) as server:
        address = server.base_url("vllm")
        arguments = ["--model", "vllm/m", "--base-url", address, "--out", "run", "--no-video", *flags]
        folder.mkdir()
        process = start_command("play", *arguments, cwd=folder)
        assert reached.wait(60)
        time.sleep(delay)
        process.kill()
        process.communicate()
        assert mario_llm.resume(folder / "run").scored
    return process.returncode, server.calls


@pytest.mark.parametrize("seed", range(2))
def test_a_killed_run_resumes_to_the_same_moves(seed, tmp_path):
    with Loopback(by_picture) as server:
        unbroken = play_with(server, tmp_path / "unbroken", max_decisions=30, attempts=9)
    chance = random.Random(seed)
    flags = ["--max-decisions", 30, "--attempts", 9]
    code, calls = kill_midway(by_picture, flags, tmp_path / "a", chance.randint(2, 15), chance.random() / 10)
    assert code != 0
    assert steps_of(tmp_path / "a/run") == steps_of(unbroken.run)
    assert len(calls) - unbroken.calls in (0, 1)


@pytest.mark.parametrize("mode", [["--until-clear"], ["--attempts", 9]])
def test_a_kill_across_attempts_and_rewinds_stores_no_lesson_twice(mode, tmp_path):
    arguments = {"until_clear": True} if len(mode) == 1 else {"attempts": 9}
    with Loopback(pupil) as server:
        unbroken = play_with(
            server, tmp_path / "whole", memory=tmp_path / "m.db", max_decisions=36, **arguments
        )
    flags = [*mode, "--max-decisions", 36, "--memory", "m.db"]
    code, calls = kill_midway(pupil, flags, tmp_path / "a", 19)
    assert code != 0
    assert steps_of(tmp_path / "a/run") == steps_of(unbroken.run)
    assert len(calls) - unbroken.calls in (0, 1)
    assert mario_llm.memory_list(tmp_path / "a/m.db") == mario_llm.memory_list(tmp_path / "m.db") != []


def test_an_outage_is_no_move_and_a_torn_line_no_harm(tmp_path):
    outage = error(503, "down", {"Retry-After": "0"})
    with Loopback(in_turn(by_picture, by_picture, outage)) as server:
        stopped = play_with(server, tmp_path, max_decisions=4)
        assert (stopped.outcome, stopped.decisions, stopped.calls, stopped.scored) == ("error", 2, 2, False)
        for journal in ("calls", "steps"):
            with (tmp_path / f"{journal}.jsonl").open("ab") as file:
                file.write(b'{"id": "step/3", "requ')
        server.script, before = by_picture, len(server.calls)
        result = mario_llm.resume(tmp_path)
    assert (result.outcome, result.calls, len(server.calls) - before) == ("decision_limit", 4, 2)
    assert len(steps_of(tmp_path)) == 4


def test_the_cap_holds_over_resumes(tmp_path, monkeypatch):
    use_fake_keys(monkeypatch)
    with Loopback(by_picture) as server:
        price = play_with(server, tmp_path / "one", model="openai/gpt-6-luna", max_decisions=1).cost_usd
        stopped = play_with(server, tmp_path / "run", model="openai/gpt-6-luna", max_cost=2.5 * price)
        assert (stopped.outcome, stopped.calls) == ("budget", 2)
        assert mario_llm.resume(stopped.run).calls == 2
        further = mario_llm.resume(stopped.run, max_cost=4.5 * price)
    assert (further.outcome, further.calls, len(server.calls)) == ("budget", 4, 5)
    assert further.cost_usd == pytest.approx(4 * price)


def test_a_finished_run_resumes_to_itself_with_no_server(tmp_path):
    with Loopback(by_picture) as server:
        result = play_with(server, tmp_path, max_decisions=3)
    assert mario_llm.resume(tmp_path) == mario_llm.resume(tmp_path, max_decisions=1) == result


@pytest.mark.parametrize(("limit", "names_the_flag"), [(1, True), (100, False)])
def test_resuming_a_play_that_is_over_says_so(tmp_path, limit, names_the_flag):
    mario_llm.play(model="blind/run", max_decisions=limit, out=tmp_path, no_video=True)
    events = []
    mario_llm.resume(tmp_path, on_event=events.append)
    (notice,) = (event.text for event in events)
    assert ("is over" in notice, "--max-decisions" in notice) == (True, names_the_flag)


def test_a_video_of_fewer_steps_is_not_passed_off_as_the_runs(tmp_path):
    mario_llm.play(model="blind/run", max_decisions=1, out=tmp_path)
    short = (tmp_path / "video.mp4").read_bytes()
    assert mario_llm.resume(tmp_path, max_decisions=2, no_video=True).video is None
    assert len(mario_llm.resume(tmp_path).video.read_bytes()) > len(short)


def test_one_process_at_a_time(tmp_path):
    mario_llm.play(model="blind/run", max_decisions=1, out=tmp_path, no_video=True)
    with reopen_run(tmp_path), pytest.raises(UsageError, match="Another process"):
        mario_llm.resume(tmp_path, max_decisions=2)


def edit_manifest(run, change):
    manifest = json.loads((run / "run.json").read_text(encoding="utf-8"))
    change(manifest)
    (run / "run.json").write_text(json.dumps(manifest), encoding="utf-8")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(format=2), "run format 2"),
        (lambda manifest: manifest.update(scoring=99), "scored by version 99"),
        (lambda manifest: manifest.update(scoring="2"), "damaged at scoring"),
        (lambda manifest: manifest["settings"].update(base_url="https://example.invalid/v1"), "repeat it"),
        (lambda manifest: manifest["settings"].update(scale="big"), r"damaged at settings\.scale"),
        (lambda manifest: manifest["settings"].update(stage="2-1"), "no longer plays as it was recorded"),
    ],
)
def test_runs_that_must_not_be_resumed(change, message, tmp_path):
    run = shutil.copytree(FORMAT_1, tmp_path / "run")
    edit_manifest(run, change)
    with pytest.raises(UsageError, match=message):
        mario_llm.resume(run, max_decisions=99)
    for name in ("steps.jsonl", "result.json"):
        assert (run / name).read_bytes() == (FORMAT_1 / name).read_bytes()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("calls.jsonl", '{"id": "step/1"}\n', "calls.jsonl .* damaged at reply"),
        ("steps.jsonl", "garbage\n", "Line 1 of .* is damaged"),
        ("prompts/mario/precise_rules.md", None, "lacks its prompts/mario/precise_rules.md"),
        ("memory.db", None, "which is gone"),
    ],
)
def test_a_damaged_run_is_named_before_any_call(file, content, message, tmp_path):
    run = shutil.copytree(FORMAT_1, tmp_path / "run")
    (run / file).unlink() if content is None else (run / file).write_text(content, encoding="utf-8")
    with Loopback(pupil) as server, pytest.raises(UsageError, match=message):
        mario_llm.resume(run, max_decisions=9, base_url=server.base_url("vllm"))
    assert not server.calls


def test_a_run_of_format_1_opens_whole_and_goes_on(tmp_path):
    run = shutil.copytree(FORMAT_1, tmp_path / "run")
    old_steps, old = steps_of(run), mario_llm.resume(run)
    assert (old.decisions, old.deaths, old.rewinds, old.calls) == (8, 1, 1, 9)
    with Loopback(pupil) as server:
        result = mario_llm.resume(run, max_decisions=9, base_url=server.base_url("vllm"))
    assert (result.calls, len(server.calls)) == (10, 1)
    assert steps_of(run)[:8] == old_steps
    assert [note.kind for note in mario_llm.memory_list(run / "memory.db")] == ["lesson"]
