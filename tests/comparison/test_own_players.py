import time

import pytest

import mario_llm
from mario_llm import UsageError
from tests.comparison.helpers import all_moves


class Walker:
    def reset(self):
        self.count = 0

    def __call__(self, seen):
        self.count += 1
        time.sleep(0.01)  # so that another episode would get in
        return "right" if seen.frame.std() else "left", self.count


def test_own_players_are_compared_as_such_and_share_no_state(command):
    result = mario_llm.compare(model=Walker(), episodes=3, max_decisions=3, jobs=4, blank_control=True)
    own, control = result.arms[:2]
    assert (own.name, own.role, own.labels) == ("own/Walker", "own", ("own player",))
    assert control.labels == ("own player", "blank picture")
    assert {test.question for test in result.differences} == {"blind", "control"}
    played = [[(step.action.word, step.frames) for step in steps] for steps in all_moves(result).values()]
    assert played[:6] == [[(word, n) for n in (1, 2, 3)] for word in ["right"] * 3 + ["left"] * 3]
    assert str(result) == (result.run / "results.md").read_text(encoding="utf-8")

    code, _, said = command("resume", result.run, "--episodes", 4)
    assert code == 2 and "needs your own player to go on: own/Walker" in said
    more = mario_llm.resume(result.run, model=[Walker, lambda seen: 3], episodes=4)
    assert [(arm.name, arm.episodes) for arm in more.arms if arm.role == "own"] == [
        ("own/Walker", 4),
        ("own/lambda", 4),
    ]


def test_a_failing_player_has_no_score_and_the_others_play_on():
    result = mario_llm.compare(model=[lambda seen: 1 / 0, Walker], episodes=1, max_decisions=1)
    assert (result.outcome, result.missing) == ("error", 1)
    assert "own/lambda raised ZeroDivisionError" in result.message
    assert [arm.progress_mean is None for arm in result.arms[:2]] == [True, False]


def test_two_players_of_one_name_are_refused():
    one, other = Walker(), Walker()
    with pytest.raises(UsageError, match="Two players are called own/Walker"):
        mario_llm.compare(model=[one, other])
    other.name = "別の"
    assert mario_llm.compare(model=[one, other], dry_run=True).arms[1].name == "own/別の"


def test_a_warning_is_printed_once(command):
    _, _, said = command("compare", "--model", "blind/run", "--episodes", 1, "--max-decisions", 1)
    assert said.count("The grid is too small") == 1


def test_play_refuses_two_models(command):
    code, _, said = command("play", "--model", "blind/run", "--model", "blind/hop")
    assert code == 2 and "use `compare`" in said
