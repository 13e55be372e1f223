import gymnasium
import numpy as np
import pytest
from gymnasium.error import ClosedEnvironmentError, ResetNeeded
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import RecordEpisodeStatistics

import mario_llm
from mario_llm import UsageError
from tests.support.mario import CLEARS, clear_moves, steps_of

pytestmark = pytest.mark.filterwarnings("error")
ID = "mario_llm.env:MarioLLM-v0"


def replay(env, moves, seed=0):
    """The rewards and infos of each step, and how the last one ended."""
    env.reset(seed=seed)
    _, rewards, terminated, truncated, infos = zip(*map(env.step, moves), strict=True)
    assert not any(terminated[:-1] + truncated[:-1])
    return rewards, infos, (terminated[-1], truncated[-1])


def scores(infos):
    return [(info["progress"], info["x"], info["outcome"]) for info in infos]


def scores_in(run):
    return [(step.progress, step.best_x, step.ending) for step in steps_of(run)]


@pytest.mark.parametrize("options", [{"sticky": 0.25}, {"protocol": "classic"}, {"exact": True}])
def test_gymnasiums_checker_has_no_complaint(options):
    with gymnasium.make(ID, stage="3-2", render_mode="rgb_array", **options) as env:
        check_env(env.unwrapped)


def test_a_clear_scores_as_in_play(tmp_path):
    result = mario_llm.play("1-4", model=f"moves/{CLEARS}/1-4.json", out=tmp_path, no_video=True)
    with gymnasium.make(ID, stage="1-4", protocol="classic", exact=True) as env:
        rewards, infos, ends = replay(env, clear_moves("1-4"))
    assert scores(infos) == scores_in(tmp_path)
    assert scores(infos)[-1] == (100, result.x, "cleared")
    assert (sum(rewards), ends) == (pytest.approx(100), (True, False))


@pytest.mark.parametrize("protocol", ["precise", "classic"])
def test_a_run_replays_with_the_senses_that_its_player_had(protocol, tmp_path):
    seen = []

    def hopper(observation):
        seen.append(observation)
        return ("run jump right", 9) if observation.step % 3 else ("run right", 20)

    result = mario_llm.play("3-2", model=hopper, protocol=protocol, out=tmp_path, no_video=True)
    moves = [(s.action, s.frames) if protocol == "precise" else s.action for s in steps_of(tmp_path)]
    with gymnasium.make(ID, stage="3-2", protocol=protocol) as env:
        rewards, infos, ends = replay(env, moves)
        frame, first = env.reset()
    assert scores(infos) == scores_in(tmp_path)
    assert (sum(rewards), ends) == (pytest.approx(result.progress), (True, False))
    assert np.array_equal(frame, seen[0].frame)
    senses = ["earlier_frame", "speed", "footing", "history"] if protocol == "precise" else []
    for info, observation in zip([first, *infos[:-1]], seen, strict=True):
        assert list(info) == ["progress", "x", "outcome", *senses]
        assert all(np.array_equal(info[name], getattr(observation, name)) for name in senses)


def test_the_seed_drives_sticky_buttons_and_each_attempt_differs():
    moves = [("right", 2), ("left", 1), ("run right", 3)] * 8
    with gymnasium.make(ID, stage="3-2", sticky=0.25) as env:
        first, second, again, other = (
            [info["speed"] for info in replay(env, moves, seed)[1]] for seed in (1, None, 1, 2)
        )
    assert second != first == again != other


def test_being_stuck_truncates_unless_the_buttons_are_exact():
    with gymnasium.make(ID, stage="1-4") as env:
        _, infos, ends = replay(env, [("noop", 40)] * 15)
        assert (infos[-1]["outcome"], ends) == ("stuck", (False, True))
        with pytest.raises(ResetNeeded, match="has ended"):
            env.step((0, 1))
    with gymnasium.make(ID, stage="1-4", exact=True) as env:
        assert replay(env, [("noop", 650)])[2] == (False, False)


def test_a_stage_of_unknown_length_rewards_pixels():
    with gymnasium.make(ID, stage="lost:1-1") as env:
        (reward,), (info,), _ = replay(env, [("right", 30)])
    assert info["progress"] is None
    assert reward == info["x"] - 40 > 0


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_vector_of_them_plays_on_after_a_death(mode):
    envs = gymnasium.make_vec(ID, 2, mode, wrappers=[RecordEpisodeStatistics], render_mode="rgb_array")
    envs.reset(seed=0)
    played = [envs.step(np.array([[3, 40], [6, 1]])) for _ in range(6)]
    pictures = envs.render()
    envs.close()
    (death,) = [info for *_, info in played if "episode" in info]
    assert list(death["outcome"]) == ["died", None]
    assert death["episode"]["r"][0] == pytest.approx(death["progress"][0])
    assert np.array_equal(pictures, played[-1][0])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"stage": "9-1"}, "Unknown stage"),
        ({"protocol": "exact"}, "Choose precise or classic"),
        ({"sticky": 1}, "from 0 to below 1"),
        ({"sticky": 0.1, "exact": True}, "takes no `sticky`"),
    ],
)
def test_a_bad_argument_is_named(options, said):
    with pytest.raises(UsageError, match=said):
        gymnasium.make(ID, **options)


def test_a_bad_move_presses_nothing_and_a_closed_game_says_so():
    with gymnasium.make(ID) as env:
        env.reset()
        for move in (3, "ab", None, (7, 1), (1, 0), (1, 41), (1, 2.5), (True, 1), (1, 2, 3), np.ones((2, 2))):
            with pytest.raises(UsageError, match=r"is no move\. Give \(action, frames\)"):
                env.step(move)
        assert len(env.step((np.int64(1), np.int32(5)))[4]["history"]) == 1
    env.close()
    with pytest.raises(ClosedEnvironmentError):
        env.reset()
