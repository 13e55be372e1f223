"""Progress through pipes, vines, warp zones and mazes, on the real game."""

import itertools
import json
from pathlib import Path

import gymnasium
import pytest

import mario_llm
from mario_llm.game.emulator import Game
from mario_llm.game.episode import Controller
from mario_llm.game.players.base import Decision, Turn
from mario_llm.game.protocols import PROTOCOLS, Move, parse_action
from mario_llm.game.stages import Stage
from tests.support.loopback import Loopback, reply
from tests.support.mario import is_lesson, move, play_with, steps_of, turns

FULL = PROTOCOLS["precise"].with_controller("full")
FIXTURES = Path(__file__).parents[1] / "fixtures"
WRONG_WAY = json.loads((FIXTURES / "wrong-way-4-4.json").read_bytes())
OVER_THE_EXIT = json.loads((FIXTURES / "over-the-exit-4-2.json").read_bytes())


class Scene:
    """Mario is set down near what is tested, which saves the walk there."""

    def __init__(self, game, page):
        self.game, self.controller = game, Controller(game, FULL)
        ram = game._ram
        ram[0x750] = ram[0x74E] << 5 | ram[0x74F]
        ram[0x751], ram[0x752], ram[0x772], ram[0x0E] = page, 1, 0, 0  # load the area anew, at this page
        self.play("noop", 1)

    def put(self, x, y, rising=0):
        ram = self.game._ram
        (ram[0x6D], ram[0x86]), ram[0xB5], ram[0xCE] = divmod(x, 256), 1, 176 - y
        ram[0x57], ram[0x9F], ram[0x79E] = 0, -rising % 256, 99  # no enemy hurts him
        return self.play("noop", 4)

    def play(self, action, frames):
        turn = Turn(1, 0, self.game, (), (), ())
        return self.controller.play(turn, Decision(Move(parse_action(action), frames)))

    def fly(self, y, while_x):
        while while_x(self.game._x()):
            self.game._ram[0xCE], self.game._ram[0x9F], self.game._ram[0x57] = 176 - y, 0, 48
            self.play("run right", 1)

    def until(self, holds, action):
        return next(step for _ in range(40) if holds(step := self.play(action, 20)) or step.ending)


def test_a_bonus_room_holds_progress_and_its_exit_counts_as_that_place():
    with Game(Stage(1, 1)) as game:
        scene = Scene(game, 3)
        assert not scene.put(904, 64).on_open_pipe
        above = scene.put(920, 64)
        game.odometer.idle_frames = 590
        inside = scene.play("down", 20)
        assert above.on_open_pipe and inside.after.area != above.after.area and not inside.ending
        game.odometer.idle_frames = 590
        coins = scene.put(96, 48), scene.play("left", 25)
        assert coins[1].coins > inside.coins and not coins[1].ending
        assert scene.put(180, 0).progress == inside.progress == above.progress == 28.2
        out = scene.until(lambda step: step.after.area == above.after.area, "right")
        assert (out.ending, out.best_distance) == (None, out.after.x - 40) and 82 < out.progress < 84


def test_a_vine_leads_to_the_clouds_and_the_way_down_is_no_death():
    with Game(Stage(2, 1)) as game:
        scene = Scene(game, 5)
        scene.put(1328, 88, rising=5)  # against the block that holds it
        scene.play("noop", 50)
        below = scene.put(1304, 128)
        caught = scene.play("jump right", 4)
        assert game.on_vine and caught.length < 40
        up = scene.until(lambda step: step.after.area != below.after.area, "up")
        falling = scene.put(up.after.x, -40)  # beneath the clouds
        assert falling.after.area == up.after.area and falling.progress == up.progress < 42
        down = scene.until(lambda step: step.after.area == below.after.area, "noop")
        assert not down.ending and 80 < down.progress < 85


def test_a_warp_ends_the_stage_and_is_no_clear():
    with Game(Stage(1, 2)) as game:
        scene = Scene(game, 9)
        scene.fly(176, lambda x: x < 2960)
        scene.put(2920, 48)
        step = scene.play("down", 10)
        assert (step.ending, step.progress) == ("warped", 90)


def test_in_8_4_a_loop_spares_the_pipe_on_screen_and_a_wrong_pipe_is_a_loop():
    with Game(Stage(8, 4)) as game:
        scene = Scene(game, 3)
        start = game.snapshot()
        scene.put(824, 32)
        wrong = scene.play("down", 10)
        assert (wrong.ending, wrong.after.x < 400, wrong.best_x) == ("looped", True, 824)
        game.restore(start)
        scene.fly(128, lambda x: x > 400)  # over the lava, and on until the game sets Mario back
        assert scene.put(280, 80).after.x == pytest.approx(1304, abs=2)
        on_pipe = game.snapshot()
        right = scene.play("down", 10)
        assert (right.ending, right.best_x) == (None, 1848)
        game.restore(on_pipe)
        past = scene.until(lambda step: False, "run jump right")
        assert (past.ending, past.best_x) == ("looped", 1200)


def test_a_wrong_corridor_adds_no_progress_and_its_lesson_and_rewind_lie_at_the_fork(tmp_path):
    def script(call):
        if is_lesson(call):
            return reply(call, move("jump right") | {"what_went_wrong": "Low road.", "move_to_change": 1})
        return reply(call, move(*WRONG_WAY[(len(turns(server)) - 1) % len(WRONG_WAY)]))

    flags = {"controller": "full", "until_clear": True, "max_decisions": len(WRONG_WAY) + 1, "scale": 0.25}
    with Loopback(script) as server:
        result = play_with(server, tmp_path / "run", "4-4", memory=tmp_path / "memory.db", **flags)
    *_, loop, after = steps_of(result.run)
    assert (loop.ending, loop.before.x > 1000, result.x, result.progress) == ("looped", True, 272, 8.5)
    assert any("took a wrong way in a maze" in call.text for call in server.calls)
    (lesson,) = mario_llm.memory_list(tmp_path / "memory.db")
    assert 150 < lesson.x < 272 and after.rewound and 200 < after.before.x < 700


def test_a_rewind_leaves_the_ceiling_that_led_over_the_exit(tmp_path):
    moves = itertools.chain(OVER_THE_EXIT, itertools.repeat(["run right", 30]))
    flags = {"until_clear": True, "max_decisions": len(OVER_THE_EXIT) + 8, "no_video": True}
    steps = steps_of(mario_llm.play("4-2", model=lambda _: tuple(next(moves)), out=tmp_path, **flags).run)
    first = next(step for step in steps if step.rewound)
    assert (steps[first.number - 2].after.x > 3300, first.before.x < 1200) == (True, True)


def test_half_of_the_rewinds_stay_at_the_front_however_often_it_has_been_tried(tmp_path):
    moves = itertools.chain(OVER_THE_EXIT[:-10], itertools.repeat(["noop", 1]))
    flags = {"until_clear": True, "max_decisions": len(OVER_THE_EXIT) + 1200, "no_video": True}
    steps = steps_of(mario_llm.play("4-2", model=lambda _: tuple(next(moves)), out=tmp_path, **flags).run)
    places = [step.before.x for step in steps if step.rewound]
    late = places[-60:]
    assert 0.5 < sum(x >= max(places) - 192 for x in late) / len(late) < 0.9


@pytest.mark.parametrize(
    ("flags", "progress"), [({}, None), ({"scoring": 3}, 0), ({"controller": "full"}, 0)]
)
def test_the_environment_keeps_its_scoring_unless_asked(flags, progress):
    with gymnasium.make("mario_llm.env:MarioLLM-v0", stage="4-4", **flags) as env:
        assert env.reset()[1]["progress"] == progress
