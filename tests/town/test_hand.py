"""Interviews, whispers, forks, languages and prompts, over real HTTP."""

import shutil

import pytest

import mario_llm
from mario_llm import MarioError, UsageError
from tests.support.loopback import Loopback, reply
from tests.support.providers import PRICED_MODELS, fake_key, use_fake_keys
from tests.support.towns import calls_of, digests, life_of, run_hamlet
from tests.support.townsfolk import Townsfolk


@pytest.fixture(scope="module")
def _server():
    with Loopback(Townsfolk()) as server:
        yield server


@pytest.fixture
def server(_server, monkeypatch):
    use_fake_keys(monkeypatch)
    _server.script = Townsfolk()
    _server.calls.clear()
    return _server


@pytest.fixture(scope="module")
def original(_server, tmp_path_factory):
    _server.script = Townsfolk()
    return run_hamlet(tmp_path_factory.mktemp("hand"), base_url=_server.base_url("vllm"), hours=0.5).run


@pytest.fixture
def town(original, server, tmp_path):
    return shutil.copytree(original, tmp_path / "town")


def test_an_interview_changes_nothing_and_is_paid_for_once(town, server, tmp_path):
    untouched = mario_llm.town_fork(town, out=tmp_path / "untouched")
    before = digests(town)
    answers = mario_llm.town_interview(town, "ALL", "What is {{ name }} planning?")
    assert [answer.resident for answer in answers] == ["Ada Fox", "Bo Crane", "Cy Moss"]
    assert "Ada Fox gives a party at the Inn today at noon." in answers[0].memories
    assert all("What is {{ name }} planning?" in call.text for call in server.calls)
    assert before.items() <= digests(town).items()
    assert mario_llm.town_interview(town, "bo", "What is {{ name }} planning?") == [answers[1]]
    assert len(server.calls) == 3

    asked, left_alone = (mario_llm.resume(run, hours=0.5) for run in (town, untouched))
    assert life_of(town) == life_of(untouched)
    assert asked.calls == left_alone.calls


def test_a_garbled_interview_can_be_asked_anew(town, server):
    server.script = lambda call: reply(call, "Hm.")
    (failed,) = mario_llm.town_interview(town, "Ada", "Well?")
    assert (failed.answer, failed.problem) == ("", "it holds no JSON object")
    server.script = Townsfolk()
    assert mario_llm.town_interview(town, "Ada", "Well?")[0].answer


def test_a_whisper_reaches_its_resident_alone_who_plans_anew(town, server):
    assert mario_llm.town_whisper(town, "moss", "Climb the zebra tree.") == "Cy Moss"
    mario_llm.town_interview(town, "Cy", "What now?")
    assert "zebra" in server.calls[-1].text
    mario_llm.resume(town, hours=0.25)
    hearing = [call for call in calls_of(town) if "zebra" in call.prompt]
    assert {call.resident for call in hearing} == {"Cy Moss"}
    assert "day" in {call.purpose for call in hearing}


def test_a_fork_never_changes_its_parent(town, tmp_path):
    before = digests(town)
    fork = mario_llm.town_fork(town, out=tmp_path / "fork")
    mario_llm.town_whisper(fork, "Ada", "Call it all off.")
    mario_llm.town_set(fork, "inn: stove", "burning")
    assert mario_llm.resume(fork, hours=0.5).hours == 1
    mario_llm.town_report(fork, ask=True)
    assert digests(town) == before
    assert life_of(fork).startswith(life_of(town))
    mario_llm.resume(town, hours=0.5)
    assert b"Call it all off" in life_of(fork)
    assert b"Call it all off" not in life_of(town)


@pytest.mark.parametrize(
    ("act", "words"),
    [
        (lambda run: mario_llm.town_interview(run, "Ada Fix", "Hi?"), "Did you mean 'Ada Fox'"),
        (lambda run: mario_llm.town_interview(run, "Ada", " "), "question has no words"),
        (lambda run: mario_llm.town_whisper(run, "Zed", "Hi"), "Choose from: 'Ada Fox'"),
        (lambda run: mario_llm.town_whisper(run, "Ada", "x" * 999), "over the limit"),
        (lambda run: mario_llm.town_set(run, "stoev", "hot"), "Did you mean 'Inn: kitchen: stove'"),
        (lambda run: mario_llm.town_set(run, "Inn", "hot"), "more than one object"),
        (lambda run: mario_llm.town_fork(run, out=run), "holds another run"),
        (lambda run: mario_llm.town_fork(run, out=run / "inner"), "lies inside"),
        (lambda run: mario_llm.town_report(mario_llm.resume(run)), "not a TownResult. Pass its `.run`"),
        (lambda run: mario_llm.town_run(model=print), "own player only plays Mario"),
        (lambda run: mario_llm.resume(run, hours=0), "--hours can't be 0"),
        (lambda run: mario_llm.resume(run, max_decisions=3), "not for a town"),
        (lambda run: mario_llm.town_report("tests/fixtures/run-format-1"), "is not a town"),
    ],
)
def test_bad_input_is_refused_with_no_call_and_no_change(town, server, act, words):
    before = digests(town)
    with pytest.raises(UsageError, match=words):
        act(town)
    assert (digests(town), server.calls) == (before, [])


def test_a_shared_town_sends_nothing_to_an_address_that_the_user_has_not_confirmed(town):
    manifest = town / "run.json"
    manifest.write_text(manifest.read_text("utf-8").replace("127.0.0.1", "town.invalid"), "utf-8")
    for act in (
        lambda: mario_llm.town_interview(town, "Ada", "Hi?"),
        lambda: mario_llm.resume(town, hours=1),
    ):
        with pytest.raises(UsageError, match="repeat it as --base-url"):
            act()


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_hosted_town_with_its_own_language_and_prompts(tmp_path, server, provider):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "DAY.md").write_text("\ufeffPlan like a pirate at {{ place }}.\r\n", "utf-8")
    given = {"model": f"{provider}/{PRICED_MODELS[provider]}", "base_url": server.base_url(provider)}
    result = run_hamlet(tmp_path, language="Japanese", prompts=tmp_path / "mine", hours=0.25, **given)
    assert (result.fallbacks, result.calls) == (0, len(server.calls))
    assert all("Japanese" in call.text for call in server.calls)
    assert sum("Plan like a pirate at Inn." in call.text for call in server.calls) == 2
    assert not any("pattern" in kind for call in server.calls for kind in call.schema["properties"].values())
    assert not any(
        fake_key(provider).encode() in p.read_bytes() for p in result.run.rglob("*") if p.is_file()
    )

    with pytest.raises(MarioError, match="town and its interviews"):
        mario_llm.town_interview(result.run, "Ada", "Hi?", max_cost=result.cost_usd)
    assert result.calls == len(server.calls)
