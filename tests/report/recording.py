"""Write runs from scripted moves, with whatever texts, rewinds and lessons a test needs."""

from mario_llm.core.run import Run, create_run
from mario_llm.game.emulator import Game
from mario_llm.game.protocols import Action
from mario_llm.game.settings import SCORING_VERSION, PlaySettings
from mario_llm.game.steps import Step


def move(action, frames, **fields):
    """`fields` are those of a Step; `parent` takes the game back to after that step."""
    return {"action": Action(action), "frames": frames, **fields}


def record(folder, moves, taught=(), outcome=None, scoring=SCORING_VERSION, **settings):
    settings = PlaySettings(**{"stage": "1-1", "model": "openai/gpt-test", **settings})
    manifest = {"kind": "play", "scoring": scoring, "settings": settings.model_dump()}
    with create_run(folder, "test", manifest, {}) as run, Game(settings.parsed_stage) as game:
        snapshots, attempt = [game.start], 1
        for number, fields in enumerate(moves, 1):
            attempt = fields.get("attempt", attempt)
            if "parent" in fields:
                game.restore(snapshots[fields["parent"]])
            step = _play(game, {"number": number, "attempt": attempt, "parent": number - 1, **fields})
            snapshots.append(game.snapshot())
            run.journal("steps").append(str(number), step.model_dump(mode="json"))
        for number, lesson in enumerate(taught):
            run.journal("taught").append(str(number), lesson.model_dump(mode="json"))
        if outcome:
            run.write_result({"outcome": outcome})
    return Run(folder)


def _play(game, fields):
    before, first_frame = game.position(), game.frame
    while game.frame - first_frame < fields["frames"] and not game.ending:
        game.press(fields["action"])
    return Step(
        **{"ending": game.ending, **fields},
        buttons=((fields["action"], game.frame - first_frame),),
        before=before,
        after=game.position(),
        best_distance=game.odometer.best_distance,
        best_x=game.odometer.best_x,
        progress=game.progress,
    )
