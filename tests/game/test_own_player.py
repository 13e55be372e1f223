import functools
import json

import numpy as np
import pytest

import mario_llm
from mario_llm import UsageError
from tests.support.mario import run_command, steps_of


def play(player, out, **arguments):
    return mario_llm.play(model=player, out=out, **{"no_video": True} | arguments)


class Counter:
    """Its moves depend on its own state alone."""

    def __init__(self):
        self.count = 0

    def __call__(self, seen):
        self.count += 1
        return "run right", 20 + self.count


def test_a_player_knows_what_its_protocol_tells_and_is_named_as_the_users(tmp_path):
    seen = []

    def scribbler(observation):
        seen.append((observation, observation.frame.std()))
        observation.frame[:] = 0
        return {"action": "right B", "frames": 20, "reason": "Go\x1b[31m on"}

    result = play(scribbler, tmp_path / "precise", max_decisions=3)
    assert (result.model, result.labels, result.calls) == ("own/scribbler", ("own player",), 0)
    assert [step.reason for step in steps_of(result.run)] == ["Go [31m on"] * 3
    last = seen[-1][0]
    assert (last.step, last.footing, last.frame.shape) == (3, "ground", (240, 256, 3))
    assert last.speed > 0 and last.earlier_frame.std() > 0 and all(spread > 0 for _, spread in seen)
    assert len(last.history) == 2 and last.history[0].startswith("run right for 20 frames: went")
    assert len({observation.seed for observation, _ in seen}) == 3

    classic = play(scribbler, tmp_path / "classic", max_decisions=2, protocol="classic")
    last = seen[-1][0]
    assert (last.earlier_frame, last.speed, last.footing, last.history) == (None, None, None, ())
    assert [step.frames for step in steps_of(classic.run)] == [11, 11]


def test_every_form_of_answer(tmp_path):
    answers = ["Run right", np.int64(1), ("right", "B"), (3, np.int32(7)), ["left", "5"], {"action": "noop"}]
    player = functools.partial(lambda given, seen: given[seen.step - 1], answers)
    result = play(player, tmp_path / "run", max_decisions=6)
    moves = [(step.action, step.frames) for step in steps_of(result.run)]
    assert (result.model, moves) == ("own/lambda", [(3, 11), (1, 11), (3, 11), (3, 7), (6, 5), (0, 11)])


def test_a_failure_is_an_error_and_the_mended_player_goes_on(tmp_path):
    answers = ["right", "right"]

    def frail(seen):
        return answers[seen.step - 1]

    with pytest.raises(
        UsageError, match=r"own/frail raised IndexError in frail, line \d+, at step 3"
    ) as caught:
        play(frail, tmp_path / "run", max_decisions=3)
    assert isinstance(caught.value.__cause__, IndexError)
    for nonsense in (None, "fly", True, 7, ("right", 0), ("right", 41), {"action": 1, "frame": 3}):
        answers[2:] = [nonsense]
        with pytest.raises(UsageError, match=r"own/frail returned .* at step 3, so nothing is scored"):
            mario_llm.resume(tmp_path / "run", model=frail)
    assert json.loads((tmp_path / "run/result.json").read_text("utf-8"))["outcome"] == "error"

    refused = run_command("resume", "run", cwd=tmp_path)
    assert refused.returncode == 2
    assert "own/frail" in refused.stderr and "mario_llm.resume('run', model=...)" in refused.stderr
    with pytest.raises(UsageError, match="under that name"):
        mario_llm.resume(tmp_path / "run", model=Counter)
    answers[:] = [None, None, "left"]  # the logged moves are not asked for again
    assert mario_llm.resume(tmp_path / "run", model=frail).scored
    assert [step.action.word for step in steps_of(tmp_path / "run")] == ["right", "right", "left"]


def test_state_starts_afresh_in_each_attempt_and_survives_a_resume(tmp_path):
    class Reused(Counter):
        reset = Counter.__init__

    unbroken = steps_of(play(Counter, tmp_path / "class", attempts=2).run)
    first, second = ([step.frames for step in unbroken if step.attempt == attempt] for attempt in (1, 2))
    assert first == second and first[:2] == [21, 22]
    play(Reused(), tmp_path / "instance", attempts=2, max_decisions=len(first) + 2)
    mario_llm.resume(tmp_path / "instance", model=Reused(), max_decisions=100)
    assert steps_of(tmp_path / "instance") == unbroken


def test_a_player_reads_corrections_and_what_failed(tmp_path):
    def pupil(seen):
        return (
            ("run jump right", 30) if seen.tried or "for here" in "".join(seen.memories) else ("right B", 20)
        )

    rewound = play(pupil, tmp_path / "rewound", until_clear=True, max_decisions=10)
    assert rewound.labels == ("own player", "with rewinds") and rewound.rewinds and rewound.x > 350
    mario_llm.correct("Jump.", memory=tmp_path / "m.db", run=rewound.run, step=2)
    taught = play(pupil, tmp_path / "taught", memory=tmp_path / "m.db", max_decisions=2)
    assert [step.action.jumps for step in steps_of(taught.run)] == [False, True]


@pytest.mark.parametrize(
    ("model", "words"), [(5, "can't be 5"), (dict, "needs __call__"), ("own/hop", "pass your player itself")]
)
def test_what_is_no_player_is_refused(model, words, tmp_path):
    with pytest.raises(UsageError, match=words):
        play(model, tmp_path / "run")
    assert not (tmp_path / "run").exists()
