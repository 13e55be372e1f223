"""However a town is stopped or sped up, the same replies give the same town."""

import json
import random
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest

import mario_llm
from mario_llm import UsageError
from mario_llm.llm.types import ProviderError
from mario_llm.town.calls import MAX_FALLBACKS_IN_A_ROW
from tests.support.loopback import Loopback, error, reply
from tests.support.mario import start_command
from tests.support.providers import use_fake_keys
from tests.support.towns import in_process, life_of, run_hamlet, write_scenario
from tests.support.townsfolk import InProcessTownsfolk, Townsfolk

FIXTURE = Path(__file__).parents[1] / "fixtures" / "town-format-1"


class Unsteady(InProcessTownsfolk):
    """Replies come back in any order, and the calls of the given numbers fail."""

    def __init__(self, failures):
        super().__init__()
        self.failures, self.numbers = failures, iter(range(1, 10**6))

    def complete(self, request):
        if failure := self.failures.get(number := next(self.numbers)):
            raise failure
        time.sleep(random.Random(number).random() / 500)
        return super().complete(request)


def run_smallville(out, **arguments):
    return mario_llm.town_run("smallville", model="vllm/m", out=out, **{"hours": 2} | arguments)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    with in_process():
        return run_smallville(tmp_path_factory.mktemp("unbroken"))


def assert_same(result, unbroken):
    assert life_of(result.run) == life_of(unbroken.run)
    assert replace(result, run=unbroken.run) == unbroken


def test_sixteen_jobs_give_the_same_town(tmp_path, unbroken):
    with in_process(Unsteady({})):
        assert_same(run_smallville(tmp_path, jobs=16), unbroken)


@pytest.mark.parametrize("jobs", [1, 8])
def test_failures_and_interruptions_at_random_calls_lose_and_repeat_nothing(tmp_path, unbroken, jobs):
    numbers = random.Random(jobs).sample(range(2, unbroken.calls), 6)
    failures = {n: KeyboardInterrupt() if n % 2 else ProviderError("No credit.", "quota") for n in numbers}
    outcomes = []
    with in_process(Unsteady(failures)) as model:
        while "finished" not in outcomes:
            try:
                result = mario_llm.resume(tmp_path) if outcomes else run_smallville(tmp_path, jobs=jobs)
            except mario_llm.Interrupted as interruption:
                result = interruption.result
            outcomes.append(result.outcome)
    assert len(outcomes) > 3
    assert_same(result, unbroken)
    assert len(model.prompts) == unbroken.calls


def test_hours_added_later_and_a_lost_index_give_the_same_town(tmp_path, unbroken):
    with in_process() as model:
        run_smallville(tmp_path, hours=0.5)
        stale = (tmp_path / "memory.db").read_bytes()
        for index in (stale, b"not a database" * 100, stale):
            (tmp_path / "memory.db").write_bytes(index)
            result = mario_llm.resume(tmp_path, hours=0.5)
        assert_same(result, unbroken)
        assert "--hours" in mario_llm.resume(tmp_path).message
    assert len(model.prompts) == unbroken.calls


def test_a_tick_that_was_torn_as_it_was_written_is_lived_again(tmp_path, unbroken):
    run = shutil.copytree(unbroken.run, tmp_path / "run")
    (run / "result.json").unlink()
    (run / "ticks.jsonl").write_bytes(life_of(run)[:-40])
    with in_process() as model:
        assert_same(mario_llm.resume(run), unbroken)
    assert model.prompts == []


def test_a_killed_process_resumes_to_the_same_town(tmp_path):
    scenario, processes = write_scenario(tmp_path), []

    def script(call):
        if call.number == fatal:
            processes[0].kill()
        return Townsfolk()(call)

    fatal = 0
    with Loopback(script) as server:
        whole = run_hamlet(tmp_path, name="whole", base_url=server.base_url("vllm"), hours=2)
        fatal = whole.calls + random.Random(5).randrange(10, whole.calls)
        flags = ("--model", "vllm/m", "--base-url", server.base_url("vllm"), "--hours", 2, "--jobs", 4)
        processes.append(start_command("town", "run", scenario, "--out", "cut", *flags, cwd=tmp_path))
        processes[0].communicate(timeout=120)
        assert not (tmp_path / "cut" / "result.json").exists()
        assert_same(mario_llm.resume(tmp_path / "cut"), whole)
        assert len(server.calls) <= 2 * whole.calls + 4


@pytest.mark.parametrize("jobs", [1, 8])
def test_a_garbling_model_stops_the_town_which_resumes_unharmed(tmp_path, unbroken, jobs):
    class Garbler(InProcessTownsfolk):
        def complete(self, request):
            return replace(super().complete(request), text="As an AI, I would rather not.")

    with in_process():
        run_smallville(tmp_path, hours=1, jobs=jobs)
    with in_process(Garbler()) as garbler:
        stopped = mario_llm.resume(tmp_path, hours=1)
    assert (stopped.outcome, stopped.hours) == ("error", 1)
    assert "no usable reply" in stopped.message
    assert "it holds no JSON object" in stopped.message
    assert len(garbler.prompts) <= 2 * (MAX_FALLBACKS_IN_A_ROW + jobs)
    with in_process():
        result = mario_llm.resume(tmp_path)
    assert life_of(tmp_path) == life_of(unbroken.run)
    assert result.calls > unbroken.calls
    assert result.fallbacks >= MAX_FALLBACKS_IN_A_ROW
    assert mario_llm.town_report(tmp_path).fallbacks == result.fallbacks


def test_the_budget_holds_over_parallel_calls_and_resumes(tmp_path, monkeypatch):
    use_fake_keys(monkeypatch)

    def script(call):
        return reply(call, Townsfolk().answer(call.text, call.schema), input_tokens=10_000)

    with Loopback(script) as server, in_process(embedder_only=True):
        given = {"model": "openai/gpt-6-luna", "base_url": server.base_url("openai"), "jobs": 16}
        whole = run_hamlet(tmp_path, name="whole", **given)
        stopped = run_hamlet(tmp_path, max_cost=whole.cost_usd / 2, **given)
        assert stopped.outcome == "budget"
        assert whole.cost_usd / 3 < stopped.cost_usd <= whole.cost_usd / 2 + 1e-9
        assert_same(mario_llm.resume(stopped.run, max_cost=1), whole)
        assert len(server.calls) == 2 * whole.calls


def test_a_wrong_key_costs_one_call_and_leaves_no_run(tmp_path, monkeypatch):
    use_fake_keys(monkeypatch)
    with Loopback(lambda _: error(401, "Bad key.")) as server, in_process(embedder_only=True):
        with pytest.raises(UsageError, match="OPENAI_API_KEY"):
            run_hamlet(tmp_path, model="openai/gpt-6-luna", base_url=server.base_url("openai"))
        assert len(server.calls) == 1
    assert not (tmp_path / "run").exists()


def test_a_town_of_format_1_opens_whole_and_goes_on(tmp_path):
    run = shutil.copytree(FIXTURE, tmp_path / "run")
    stored = json.loads((run / "result.json").read_text("utf-8"))
    report = mario_llm.town_report(run)
    assert (report.hours, report.calls, report.tokens) == (1, stored["calls"], stored["tokens"])
    assert (report.edits, report.interview_calls) == (2, 3)
    assert [knower.resident for knower in report.news[0].knowers] == ["Ada Fox", "Bo Crane"]
    with in_process():
        assert mario_llm.resume(run, hours=1).hours == 2
    assert life_of(run).startswith(life_of(FIXTURE))


def test_a_damaged_log_is_named(tmp_path):
    run = shutil.copytree(FIXTURE, tmp_path / "run")
    lines = life_of(run).splitlines(keepends=True)
    (run / "ticks.jsonl").write_bytes(b"".join(lines[:3] + lines[4:]))
    with pytest.raises(UsageError, match=r"ticks\.jsonl .* damaged at line 4"):
        mario_llm.town_report(run)
