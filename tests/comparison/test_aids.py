"""An arm that knows its stages, or is told the scene, is never shown as the equal of one that is not."""

import mario_llm
from mario_llm.report.tables import overall_tables, stage_tables
from tests.comparison.helpers import compare_with, write_arms
from tests.support.loopback import Loopback
from tests.support.mario import by_picture


def test_each_table_says_which_stages_the_trained_model_knew(tmp_path):
    result = mario_llm.compare(stage=["3-2", "4-1"], episodes=1, max_decisions=1, out=tmp_path / "run")
    assert [table.rows[0][:2] for table in (*overall_tables(result), *stage_tables(result))] == [
        ("local/mario", "trained on 1 of 2 stages, 1 validation stage"),
        ("local/mario", "trained on this stage"),
        ("local/mario", "validation stage"),
    ]
    assert "trained on this stage,single attempts,W3-2" in (result.run / "results.csv").read_text("utf-8")
    assert any("trained or tuned on 3-2, 4-1" in warning for warning in result.warnings)


def test_the_trained_model_is_estimated_at_its_own_pace():
    estimate = mario_llm.compare(stage="3-2", episodes=10, dry_run=True)
    assert (estimate.arms[0].model, estimate.calls) == ("local/mario", 600)
    assert 120 < estimate.seconds < 300


def test_scene_arms_have_their_own_league_and_still_meet_the_blind(tmp_path):
    arms = {"model": "vllm/m"}, {"model": "vllm/m", "scene": False}
    file = write_arms(tmp_path / "c.toml", *arms, scene=True, stages=["3-2"], blank_control=True)
    with Loopback(by_picture) as server:
        result = compare_with(server, tmp_path / "run", file=file, model=None, episodes=1, max_decisions=1)
    told, plain = "single attempts (with scene text)", "single attempts"
    assert [arm.league for arm in result.arms] == [told] * 2 + [plain] * 5
    assert [(test.question, test.first) for test in result.differences] == [
        (question, name) for question in ("blind", "control") for name in ("vllm/m (scene text)", "vllm/m")
    ]
    assert sum("in words" in call.text for call in server.calls) == 2
    assert sum("Mario is out of view." in call.text for call in server.calls) == 1  # the blank picture
