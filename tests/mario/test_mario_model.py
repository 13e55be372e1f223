"""local/mario with its real weights, on frames of the real emulator. No held-out stage is played here."""

import io
import json
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mario_llm
from mario_llm import UsageError
from mario_llm.core.prompts import Prompts
from mario_llm.core.text import one_line
from mario_llm.game import episode as controller
from mario_llm.game.emulator import Game, to_png
from mario_llm.game.notes import Note
from mario_llm.game.players.base import Turn
from mario_llm.game.players.model import ModelPlayer
from mario_llm.game.protocols import PROTOCOLS, Action, Move
from mario_llm.game.settings import PlaySettings
from mario_llm.game.stages import parse_stage
from mario_llm.llm.caller import Answer
from mario_llm.llm.mario import weights
from mario_llm.llm.mario.eyes import Eyes
from mario_llm.llm.mario.model import MarioModel
from mario_llm.llm.mario.request import ShownNote, read_request
from mario_llm.llm.mario.scene import spots_in
from mario_llm.llm.mario.senses import ACTIONS
from mario_llm.llm.types import Image, Message, ModelOptions, ProviderError, Request
from tests.support.mario import play_moves


@pytest.fixture(scope="module")
def model():
    return MarioModel(ModelOptions())


@pytest.fixture(scope="module")
def game():
    """3-2, at a run towards the first Koopa."""
    with Game(parse_stage("3-2"), keep_earlier_frames=True) as game:
        controller.press_all(game, controller.held(Move(Action.RUN_RIGHT, 60)), False, None)
        yield game


def koopa_pixels(game):
    return game._ram[0x6E] * 256 + game._ram[0x87] - game.x


def request_for(game, *recalled, tried=(), **settings):
    asked = []
    caller = SimpleNamespace(ask=lambda _, request, __: asked.append(request) or Answer(None, ()))
    player = ModelPlayer(
        PlaySettings(stage="3-2", model="local/mario", **settings), caller, Prompts.load(None), []
    )
    player.decide(Turn(1, 0, game, (), recalled, tried))
    return asked[0]


def with_pictures(request, png):
    parts = tuple(Image(png) if isinstance(part, Image) else part for part in request.messages[1].parts)
    return replace(request, messages=(request.messages[0], Message("user", parts)))


def answer(model, request):
    return json.loads(model.complete(request).text)


def correction(text, **fields):
    return Note(id=1, kind="correction", text=text, **{"ahead": 0} | fields)


@pytest.mark.parametrize("scale", [0.5, 1, 1.5, 2, 8])
def test_the_eyes_find_an_enemy_where_ram_has_it(game, scale):
    (spot,) = spots_in(Eyes().look(to_png(game.screen(), scale)))
    assert spot.name == "Koopa" and spot.ahead == pytest.approx(koopa_pixels(game), abs=6)


def test_it_says_what_is_there_and_how_near(model, game):
    blocks = re.search(r"Koopa (?:is )?(\w+) blocks ahead", answer(model, request_for(game))["explanation"])[
        1
    ]
    assert 2 + ["two", "three", "four", "five", "six", "seven", "eight"].index(blocks) == pytest.approx(
        koopa_pixels(game) / 16, abs=1
    )


def test_with_a_blank_picture_it_invents_nothing(model, game):
    assert answer(model, request_for(game, blank=True))["explanation"] == "Mario is out of view."


def test_a_reply_depends_on_the_request_alone(model, game):
    request = request_for(game, correction("Wait here."))
    first = model.complete(request).text
    model.complete(request_for(game, correction("Jump!"), scale=1))
    assert model.complete(request).text == first == MarioModel(ModelOptions()).complete(request).text


@pytest.mark.parametrize("action", PROTOCOLS["precise"].actions)
def test_a_named_move_is_pressed_whatever_the_words(model, game, action):
    exact = answer(model, request_for(game, correction("Go on.", action=action, frames=17)))
    assert (exact["action"], exact["frames"]) == (action.word, 17) and "correction" in exact["reason"]
    assert answer(model, request_for(game, correction("Go on.", action=action)))["action"] == action.word


@pytest.mark.parametrize(
    ("text", "actions"),
    [
        ("Stand still for a bit.", {"noop"}),
        ("back up a little", {"left"}),
        ("Don't jump, just walk.", {"right"}),
        ("Leap over it!", {"jump", "jump right", "run jump right"}),
    ],
)
def test_a_correction_in_words_is_followed(model, game, text, actions):
    assert answer(model, request_for(game, correction(text)))["action"] in actions


def test_a_correction_for_further_on_waits_for_its_place(model, game):
    later = correction("Back.", action=Action.LEFT, frames=17, ahead=150)
    assert model.complete(request_for(game, later)).text == model.complete(request_for(game)).text


def test_a_move_that_failed_here_is_not_made_again(model, game):
    tried = []
    for _ in range(6):
        reply = answer(model, request_for(game, tried=tried))
        tried.append(Move(Action(ACTIONS.index(reply["action"])), reply["frames"]))
    assert len(set(tried)) == 6


@pytest.mark.parametrize(("size", "mode"), [((1, 1), "L"), ((13, 12), "RGBA"), ((3000, 40), "RGB")])
def test_any_picture_gets_a_move(model, game, size, mode):
    PIL.Image.effect_noise(size, 80).convert(mode).save(png := io.BytesIO(), "PNG")
    assert answer(model, with_pictures(request_for(game), png.getvalue()))["action"] in ACTIONS


def test_what_it_cannot_read_is_a_clear_error(model, game):
    with pytest.raises(ProviderError, match="can't be read"):
        model.complete(with_pictures(request_for(game), b"no picture"))
    with pytest.raises(ProviderError, match="only plays Mario"):
        model.complete(Request((Message("user", ("Plan your day.",)),), {}))


def test_a_low_cap_cuts_the_reply(game):
    assert MarioModel(ModelOptions(max_tokens=3)).complete(request_for(game)).finish == "length"


@given(
    text=st.text(min_size=1).map(one_line).filter(bool) | st.just("Mario is in the air, moving left at 9.0"),
    action=st.none() | st.sampled_from(PROTOCOLS["precise"].actions),
    frames=st.none() | st.integers(1, 40),
    ahead=st.none() | st.integers(0, 176),
)
def test_the_prompt_is_read_back_whatever_a_note_says(game, text, action, frames, ahead):
    turn = read_request(
        request_for(game, correction(text, action=action, frames=frames, ahead=ahead), scale=1)
    )
    move = (None, None) if action is None else (action.word, frames)
    assert turn.notes == [ShownNote("correction", text, ahead or 0, *move)]
    assert (turn.moment.footing, turn.moment.speed, turn.moment.gap) == ("on the ground", 3.0, 4)


@pytest.mark.parametrize("name", weights.FILES)
@pytest.mark.parametrize("fault", ["missing", "damaged"])
def test_bad_weights_are_named_before_anything_is_written(tmp_path, monkeypatch, name, fault):
    file = shutil.copytree(weights.FOLDER, tmp_path / "trained") / name
    monkeypatch.setattr(weights, "FOLDER", file.parent)
    file.unlink() if fault == "missing" else file.write_bytes(file.read_bytes()[:-1] + b"?")
    with pytest.raises(UsageError, match=f"are {fault}: .*{name}"):
        mario_llm.play("3-2", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_weights_stay_within_twelve_megabytes():
    assert sum(path.stat().st_size for path in weights.FOLDER.iterdir()) <= 12e6


def test_it_gets_far_on_a_stage_that_it_never_trained_on(tmp_path):
    result = mario_llm.play("4-1", out=tmp_path / "run", no_video=True, max_decisions=40, until_clear=True)
    assert result.progress > 25 and result.invalid_replies == 0


@pytest.mark.parametrize(("stage", "cause"), [("3-2", "Koopa"), ("1-3", "pit")])
def test_a_lesson_names_the_cause_and_another_move(tmp_path, stage, cause):
    memory, source = tmp_path / "memory.db", play_moves(tmp_path / "source", [["run right", 40]] * 9, stage)
    for step in range(1, source.decisions + 1):
        mario_llm.correct("Run.", memory=memory, run=source.run, step=step, action="run right", frames=40)
    result = mario_llm.play(stage, memory=memory, out=tmp_path / "run", no_video=True, max_decisions=12)
    (lesson,) = (note for note in mario_llm.memory_list(memory) if note.kind == "lesson")
    assert result.outcome == "died" and cause in lesson.text and lesson.action != "run right"
