"""What `local` means in a play, and what is said beside its scores."""

import shutil
from pathlib import Path

import pytest

import mario_llm
from mario_llm import UsageError
from mario_llm.comparison.plan import draft_comparison, draft_extension
from mario_llm.comparison.settings import GivenArm, GivenSettings
from mario_llm.core.events import ignore
from mario_llm.core.run import Run
from mario_llm.game.plan import make_plan
from mario_llm.game.players import labels_for
from mario_llm.game.settings import PlaySettings
from mario_llm.memory.embedding import SentenceEmbedder
from tests.support.mario import play_moves

PROMPTS = Path(__file__).parents[2] / "prompts/mario"


def planned(model, prompts=None, examples=None, **flags):
    events = []
    settings = make_plan(prompts, examples, events.append, stage="3-2", model=model, **flags).settings
    return settings.model, settings.prompt_style, [e.text for e in events if "local/mario" in e.text]


@pytest.mark.parametrize("flags", [{}, {"language": "en", "prompt_style": "Full", "scale": 0.5}])
def test_local_is_the_trained_model_with_the_full_prompts(flags):
    assert planned(" Local ", **flags) == ("local/mario", "full", [])


@pytest.mark.parametrize("name", ["language", "protocol", "prompt_style", "prompts", "examples"])
def test_where_it_cannot_serve_local_is_another_and_its_name_is_refused(name, tmp_path):
    values = {"language": "Japanese", "protocol": "Classic", "prompt_style": "brief", "prompts": PROMPTS}
    flags = {name: values.get(name) or play_moves(tmp_path / "good", [["right", 20]], "3-2").run}
    flag = f"--{name.replace('_', '-')}"
    model, style, (notice,) = planned("local", **flags)
    assert (model, style) == ("local/smolvlm2-500m", "brief")
    assert flag in notice and model in notice
    for twin in (mario_llm.play, mario_llm.compare):
        with pytest.raises(UsageError, match=f"local/mario can't play with {flag}"):
            twin(stage="3-2", model="local/mario", out=tmp_path / "run", **flags)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("stages", "labels"),
    [
        (["3-2"], ("trained on this stage",)),
        (["4-1"], ("validation stage",)),
        (["1-1", "8-4", "lost:1-2"], ("zero-shot",)),
        (["1-1", "1-2", "2-1", "3-2"], ("trained on 2 of 4 stages", "1 validation stage")),
    ],
)
def test_only_the_trained_model_is_labelled_by_its_stages(stages, labels):
    assert labels_for(PlaySettings(stage="1-1", model="local/mario"), False, stages) == labels
    assert labels_for(PlaySettings(stage="1-1", model="vllm/m"), False, stages) == ("zero-shot",)


def test_it_learns_with_no_reflection_and_no_embedder(tmp_path, monkeypatch):
    monkeypatch.setattr(SentenceEmbedder, "_load", lambda _: pytest.fail("The embedder was loaded."))
    # However well it plays, it soon fails if it is told to run into the first enemy.
    memory, source = tmp_path / "memory.db", play_moves(tmp_path / "source", [["run right", 40]] * 9, "3-2")
    for step in range(1, source.decisions + 1):
        mario_llm.correct("Run.", memory=memory, run=source.run, step=step, action="run right", frames=40)
    result = mario_llm.play(
        "3-2", memory=memory, attempts=4, max_decisions=24, out=tmp_path / "run", no_video=True
    )
    assert (result.model, result.labels) == ("local/mario", ("trained on this stage", "with lessons"))
    assert [note["kind"] for note in Run(result.run).entries("taught")][:4] == ["lesson"] * 4
    assert {note.kind for note in mario_llm.memory_list(memory)} == {"correction", "lesson"}


@pytest.mark.parametrize(("prompts", "model"), [(None, "local/mario"), (PROMPTS, "local/smolvlm2-500m")])
def test_added_to_a_comparison_local_follows_its_settings(prompts, model, tmp_path):
    folder = prompts and str(shutil.copytree(prompts, tmp_path / "gone"))
    given = GivenSettings.of({"stages": ["3-2"], "prompts": folder}, (GivenArm({"model": "blind/run"}),))
    with draft_comparison(given, ignore).create_run(tmp_path / "run") as run:
        shutil.rmtree(tmp_path / "gone", ignore_errors=True)
        assert draft_extension(run, {}, {}, ["local"], [], ignore).comparison.arms[-1].settings.model == model


@pytest.mark.parametrize(
    ("model", "scale", "warnings"), [("local", 0.4, 1), ("local", 0.5, 0), ("blind/run", 0.4, 0)]
)
def test_a_picture_too_small_for_its_eyes_is_warned_of(model, scale, warnings):
    events = []
    make_plan(None, None, events.append, stage="1-1", model=model, scale=scale)
    assert sum("--scale" in event.text for event in events) == warnings
