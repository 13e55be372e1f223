"""Are local/mario's words true, and does it obey? Replays the episodes of a comparison, beside their RAM.

python -m benchmarks.mario_words RUN [--show 50]
"""

import argparse
import json
import random
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from benchmarks import mario_ram
from mario_llm.comparison.statistics import share_interval
from mario_llm.core.prompts import Prompts
from mario_llm.core.run import Run
from mario_llm.game.emulator import Game, to_png
from mario_llm.game.learning.learner import _chances
from mario_llm.game.notes import Note
from mario_llm.game.players.base import Failure, Moment, Turn
from mario_llm.game.players.model import ModelPlayer
from mario_llm.game.protocols import PROTOCOLS, Action, Move
from mario_llm.game.settings import PlaySettings
from mario_llm.game.steps import press_again, read_steps, walk
from mario_llm.llm.caller import Answer
from mario_llm.llm.mario.model import MarioModel
from mario_llm.llm.types import ModelOptions, Request

FRAMES = 500
NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
NAMES = sorted(
    {*mario_ram.DANGERS, *mario_ram.TILES.values(), "wall", "staircase", "lift", "spring"}, key=len
)
CLAIM = re.compile(rf"({'|'.join(NAMES[::-1])})(?: is)? (?:(\w+) blocks? ahead|right )")
OBEYS: dict[str, Callable[[Move], bool]] = {
    "jump": lambda move: move.action.jumps,
    "long_jump": lambda move: move.action.jumps and move.frames >= 20,
    "short_jump": lambda move: move.action.jumps and move.frames <= 10,
    "running_jump": lambda move: move.action is Action.RUN_JUMP_RIGHT,
    "jump_up": lambda move: move.action is Action.JUMP,
    "run": lambda move: move.action is Action.RUN_RIGHT,
    "walk": lambda move: move.action is Action.RIGHT,
    "wait": lambda move: move.action is Action.NOOP,
    "back": lambda move: move.action is Action.LEFT,
    "no_jump": lambda move: not move.action.jumps,
}


def check(explanation: str, facts: list[mario_ram.Fact]) -> tuple[list[bool], bool | None]:
    """Whether each claim is true to within a block, and whether the nearest danger is among the true ones."""
    ahead = [fact for fact in facts if fact.right > -8]
    claims = [
        (name.replace("staircase", "wall"), NUMBERS.split().index(count or "zero"))
        for name, count in CLAIM.findall(explanation)
    ]
    borne_out = [[f for f in facts if f.name == name and abs(f.right / 16 - n) <= 1] for name, n in claims]
    verdicts = [bool(found) for found in borne_out]
    if not claims:  # it says that the way is clear, or something that can't be checked
        verdicts = [bool(re.search("is clear|Nothing is", explanation)) and not ahead]
    nearest = min((f for f in ahead if f.name in mario_ram.DANGERS), key=lambda f: abs(f.right), default=None)
    return verdicts, nearest and any(f.name == nearest.name for found in borne_out for f in found)


def moments(runs: list[Run]) -> Iterator[tuple[ModelPlayer, Turn, Any]]:
    """Each decision with its step, and after a death the same turn with its `Failure`."""
    model = MarioModel(ModelOptions())

    def ask(call_id: str, request: Request, read: Callable[[Any], Any]) -> Answer[Any]:
        reply = model.complete(replace(request, seed=random.getrandbits(32)))
        return Answer(read(json.loads(reply.text)), ())

    for run in runs:
        settings, trail = PlaySettings.of(run), []
        player = ModelPlayer(settings, SimpleNamespace(ask=ask), Prompts.load(None), [])
        with Game(settings.parsed_stage, keep_earlier_frames=True) as game:
            for step in walk(game, read_steps(run)):
                turn = Turn(step.number, len(trail), game, trail[-24:], (), ())
                yield player, turn, step
                trail.append(Moment(step, to_png(game.screen(), settings.scale)))
                list(press_again(game, step))
                if step.ending == "died":
                    yield player, turn, Failure("died", step, game.screen(), _chances(trail[-24:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path, help="A comparison whose first arm is local/mario.")
    parser.add_argument("--show", type=int, default=0, help="Print so many explanations, and every lesson.")
    options = parser.parse_args()
    random.seed(0)
    runs = [Run(path.parent) for path in sorted(options.run.glob("episodes/01-*/*/*/run.json"))]
    count = sum(len(read_steps(run)) for run in runs)
    checked = random.sample(range(count), min(FRAMES, count))
    wordings = tomllib.loads(Path(__file__).with_name("corrections.toml").read_text(encoding="utf-8"))
    pairs = [(intent, text) for intent, texts in wordings.items() for text in texts]
    corrected = dict(zip(checked, pairs, strict=False))

    tallies, index = defaultdict(list), 0
    for player, turn, event in moments(runs):
        if isinstance(event, Failure):
            cause, lesson = mario_ram.cause_of_death(turn.game), player.learn(event).text
            blamed = re.search("|".join(NAMES[::-1]), lesson)
            tallies["Lessons that name the cause"].append(bool(blamed) and blamed[0] == cause)
            if options.show:
                print(f"{turn.game.stage}, died of {cause}: {lesson}")
            continue
        if index in checked:
            verdicts, named = check(event.explanation, facts := mario_ram.facts(turn.game))
            tallies["Claims that are true"] += verdicts
            tallies["Nearest danger named"] += [] if named is None else [named]
            if index in checked[: options.show]:
                near = [f"{f.name} {f.right / 16:.1f}" for f in sorted(facts, key=lambda f: abs(f.right))[:4]]
                print(f"{turn.game.stage} {near} {verdicts} {named}: {event.explanation} {event.reason}")
        if index in corrected:
            intent, text = corrected[index]
            note = Note(id=1, kind="correction", text=text, ahead=0)
            move = player.decide(replace(turn, recalled=[note])).move
            tallies["Plain corrections obeyed"].append(OBEYS[intent](move))
            tallies["The same, by the encoder alone"].append(OBEYS[intent](Move(event.action, event.frames)))
            note = note.model_copy(update={"action": random.choice(PROTOCOLS["precise"].actions)})
            move = player.decide(replace(turn, recalled=[note])).move
            tallies["Corrections with an action obeyed"].append(move.action is note.action)
        index += 1
    for name, results in sorted(tallies.items()):
        right, count = sum(results), len(results)
        low, high = share_interval(right, count)
        print(f"{name}: {right} of {count}, {right / count:.1%} ({low:.1%} to {high:.1%})")


if __name__ == "__main__":
    main()
