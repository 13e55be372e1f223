import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mario_llm
from mario_llm import UsageError
from mario_llm.comparison.grid import Grid
from mario_llm.comparison.plan import draft_comparison
from mario_llm.comparison.settings import SHARED_KEYS, read_comparison_file
from mario_llm.core.events import ignore
from tests.comparison.helpers import write_arms
from tests.support.loopback import Loopback

PLAIN = 'stages = ["1-1"]\nmax_cost = 2\n[[arms]]\nmodel = "vllm/m"\nmax_tokens = 9\nname = "試験"\n'
KEYS = [*Grid.model_fields, *SHARED_KEYS, "arms", "models"]
VALUES = st.recursive(
    st.booleans() | st.integers(-2, 2000) | st.floats(-1, 9) | st.text("1-a/. \0:", max_size=6),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)


def names(*arms, **top):
    return [
        arm.name for arm in mario_llm.compare(write_arms(Path("c.toml"), *arms, **top), dry_run=True).arms
    ]


@given(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n"]), st.data())
def test_a_file_reads_the_same_however_it_is_saved(encoding, ending, data):
    text = PLAIN
    for key in ("stages", "max_cost", "arms", "model", "max_tokens"):
        text = text.replace(
            key, data.draw(st.sampled_from([key, key.upper(), key.title().replace("_", "-")]))
        )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "c.toml"
        path.write_bytes(text.replace("\n", ending).encode(encoding))
        read = read_comparison_file(path)
    assert read.grid == {"stages": ["1-1"], "max_cost": 2}
    assert [arm.options for arm in read.arms] == [{"model": "vllm/m", "max_tokens": 9, "name": "試験"}]


@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=2))
def test_any_value_is_taken_or_refused_in_a_line_or_two(top):
    with tempfile.TemporaryDirectory() as folder:
        try:
            draft = draft_comparison(read_comparison_file(write_arms(Path(folder) / "c.toml", **top)), ignore)
        except UsageError as error:
            assert len(str(error).splitlines()) <= 2
        else:
            assert len(draft.comparison.arms) >= 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("episods = 3", "Did you mean 'episodes'"),
        ('stages = ["1-1", "9-1"]', "Unknown stage '9-1'"),
        ("episodes = true", "episodes must be a whole number"),
        ('seed = 1\n\nVideo = "no"', "c.toml, line 3: video must be true or false"),
        ('[[arms]]\nmodel = "local"\n[[arms]]\nmodel = "local"\nmemory = 1', "line 5 (arm 2): memory must"),
        ('stage = "1-1"\nstages = ["1-2"]', "stages is given twice"),
        ("stages = [11]", "stages must be a list of texts in quotes"),
        ("limits = 3", "limits must be a table of whole numbers"),
        ("episodes = 1001", "less than or equal to 1000"),
        ("limits = {opnai = 2}", "Did you mean 'openai'"),
        ('[[arms]]\nmodel = "opnai/m"', "arm 1 of"),
        ('[[arms]]\nmodel = "local/smollm2-135m"', "text-only"),
        ('[[arms]]\nmodel = "local"\nseed = 1', "move it above"),
        ('[[arms]]\nmodel = "local"\napi_key = "sk-pasted"', "environment"),
        ('[[arms]]\nname = "x"', "model is missing"),
        ('[[arms]]\nmodel = "local"\nname = "x"\n' * 2, "its own name"),
        ('[[arms]]\nmodel = "anthropic/m"', "ANTHROPIC_API_KEY is not set"),
        ('[[arms]]\nmodel = "local"\n' * 65, "limit is 64"),
        ("#" * 1_000_001, "limit of 1 MB"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_input_is_named_before_the_first_call(text, cause, tmp_path, monkeypatch, command):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with Loopback() as server:
        good = f'\n[[arms]]\nmodel = "vllm/m"\nbase_url = "{server.base_url("vllm")}"\n'
        (tmp_path / "c.toml").write_text(text + good, encoding="utf-8")
        code, _, said = command("compare", "c.toml")
    assert (code, server.calls) == (2, [])
    assert cause in said and "sk-pasted" not in said
    assert not (tmp_path / "runs").exists()


def test_one_address_is_refused_for_two_providers():
    with pytest.raises(UsageError, match="both openai and anthropic"):
        mario_llm.compare(model=["openai/m", "anthropic/m"], base_url="http://127.0.0.1:1/v1", dry_run=True)


def test_arms_get_distinct_names_controls_and_the_baselines_of_their_rules():
    m = {"model": "vllm/m"}
    assert names(m, m, m | {"temperature": 0}, m | {"protocol": "Classic"}, {"model": "blind/hop"}) == [
        *("vllm/m", "vllm/m #2", "vllm/m (temperature 0)", "vllm/m (classic)", "blind/hop", "blind/random"),
        *("blind/run", "blind/random (classic)", "blind/run (classic)", "blind/hop (classic)"),
    ]
    assert names(m | {"memory": True}, blank_control=True)[:3] == [
        *("vllm/m", "vllm/m (blank picture)", "vllm/m (no memory)")
    ]


def test_all_and_held_out_name_sets_of_stages(tmp_path):
    def stages(*given):
        file = write_arms(tmp_path / "c.toml", {"model": "blind/run"}, stages=given)
        return draft_comparison(read_comparison_file(file), ignore).comparison.settings.stages

    assert stages("3-2,Held-Out", "1-1") == ("3-2", "1-1", "3-3", "3-4", "5-1", "6-1", "7-1")
    assert len(stages("all", "held_out")) == 32
    assert mario_llm.compare(model="blind/run", stage="all", episodes=1, dry_run=True).arms[0].episodes == 32


def test_paths_are_relative_to_the_file(tmp_path):
    (tmp_path / "study/words").mkdir(parents=True)
    (tmp_path / "study/words/precise_rules.md").write_text("Be bold.", encoding="utf-8")
    (tmp_path / "study/m.json").write_text('{"moves": [["right", 5]]}', encoding="utf-8")
    file = write_arms(
        tmp_path / "study/c.toml", {"model": "vllm/m", "prompts": ".\\words"}, {"model": "moves/m.json"}
    )
    model, moves, *_ = draft_comparison(read_comparison_file(file), ignore).inputs.values()
    assert (model.prompts["mario/precise_rules"], len(moves.moves)) == ("Be bold.", 1)


def test_a_dry_run_needs_no_key_and_leaves_no_trace(tmp_path, monkeypatch, command):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setenv("MARIO_LLM_CACHE", str(tmp_path / "cache"))
    with Loopback() as server:
        models = ["--model", "openai/gpt-6-luna", "--model", "local", "--base-url", server.base_url("openai")]
        flags = [
            "--episodes",
            3,
            "--max-decisions",
            4,
            "--memory",
            "m.db",
            "--no-memory-control",
            "--out",
            "o",
        ]
        code, shown, said = command("compare", *models, *flags, "--dry-run", "--json")
    estimate = json.loads(shown)
    assert (code, server.calls, list(tmp_path.iterdir())) == (0, [], [])
    assert estimate["calls"] == 2 * 3 * 4 and estimate["cost_usd"] > 0 and estimate["seconds"] > 0
    assert "too small" in said and "OPENAI_API_KEY" in said


def test_an_empty_file_starts_no_comparison(tmp_path):
    with pytest.raises(UsageError, match="names no model"):
        mario_llm.compare(write_arms(tmp_path / "c.toml"), dry_run=True)
