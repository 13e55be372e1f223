import json
import socket
import subprocess
import sys

import pytest

import mario_llm
from mario_llm.cli.main import main
from tests.support.loopback import Loopback, error, in_turn
from tests.support.mario import move, run_command
from tests.support.providers import fake_key, use_fake_keys

PLAY_KEYS = (
    "run stage outcome progress x attempts deaths rewinds decisions calls invalid_replies cost_usd video"
)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, and gives its exit code, standard output and standard error."""
    use_fake_keys(monkeypatch)
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main(list(arguments))
        return exit.value.code or 0, *capsys.readouterr()

    return run


def test_json_is_all_that_standard_output_holds(tmp_path):
    done = run_command("play", "W1-1", "--model", "blind/run", "--out", "私の run", "--json", cwd=tmp_path)
    result = json.loads(done.stdout)
    assert done.returncode == 0
    assert set(PLAY_KEYS.split()) <= result.keys()
    assert (result["stage"], result["outcome"]) == ("1-1", "died")
    assert (tmp_path / result["video"]).stat().st_size > 0
    assert "died" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("play 9-9", "Unknown stage"),
        ("play --model gpt-6-luna", "openai/gpt-6-luna"),
        ("play --model blind/rnadom", "blind/random"),
        ("play --model local/smollm2-135m", "text-only"),
        ("play --model local/mario --protocol classic", "can't play with --protocol classic"),
        ("town run --model local/mario", "only plays Mario"),
        ("play --model moves/none.json", "does not exist"),
        ("play --scale 0", "--scale"),
        ("play --scale nan", "--scale"),
        ("play --max-cost -1", "--max-cost"),
        ("play --attempts many", "--attempts"),
        ("play --protocol fast", "'precise' or 'classic'"),
        ("play --prompts nowhere", "needs a folder"),
        ("play --examples nowhere", "not a run"),
        ("play --out clip.mp4", "mario-llm video"),
        ("play --coach", "--memory"),
        ("play --modle x", "--model"),
        ("resume", "no run"),
        ("video nowhere", "not a run"),
        ("memory list --memory none.db", "none.db"),
    ],
)
def test_bad_input_gets_a_short_error_and_leaves_nothing(arguments, cause, command, tmp_path):
    code, stdout, stderr = command(*arguments.split())
    assert (code, stdout) == (2, "")
    assert cause in stderr
    assert len(stderr.splitlines()) <= 2
    assert not list(tmp_path.iterdir())


def test_a_traceback_needs_debug(command):
    assert "Traceback" in command("play", "9-9", "--debug")[2]


def test_a_missing_key_is_named(command, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    code, stdout, _ = command("play", "--model", "anthropic/claude-haiku-5-5", "--json")
    assert code == 2
    assert "ANTHROPIC_API_KEY" in json.loads(stdout)["error"]


def test_a_server_that_is_down_leaves_out_free_for_the_next_try(command, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        code, _, stderr = command("play", "--model", "ollama/m", "--base-url", address, "--out", "run")
    assert code == 2
    assert len(stderr.splitlines()) <= 2
    assert not (tmp_path / "run").exists()


def test_another_run_is_never_overwritten(command, tmp_path):
    arguments = ("play", "--model", "blind/run", "--max-decisions", "1", "--no-video", "--out", "run")
    assert command(*arguments)[0] == 0
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    code, _, stderr = command(*arguments)
    assert (code, "holds another run" in stderr) == (2, True)
    assert {path: path.read_bytes() for path in (tmp_path / "run").iterdir()} == before


def test_a_failure_is_unscored_and_neither_key_nor_escape_gets_out(command, tmp_path):
    key = fake_key("openai")
    script = in_turn(
        move(reason="\x1b]0;x\x07[bold]hi"), error(429, f"{key} is spent", code="insufficient_quota")
    )
    with Loopback(script) as server:
        address = server.base_url("openai")
        code, stdout, stderr = command(
            "play", "--model", "openai/gpt-6-luna", "--base-url", address, "--no-video"
        )
    assert code == 1
    assert "not scored" in stdout
    assert "mario-llm resume" in stderr
    assert "[bold]hi" in stderr
    assert "\x1b" not in stderr
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*.json*"))
    assert key not in stdout + stderr + stored.decode()


def test_the_coach_reads_corrections_from_standard_input(tmp_path):
    flags = ["--model", "blind/run", "--memory", "m.db", "--coach", "--no-video"]
    done = run_command("play", *flags, cwd=tmp_path, stdin="99: x\n5: 早めに跳ぶ => run jump right 30\n")
    assert "Choose among the steps" in done.stderr
    note = mario_llm.memory_list(tmp_path / "m.db")[0]
    assert (note.kind, note.text, note.action, note.frames) == (
        "correction",
        "早めに跳ぶ",
        "run jump right",
        30,
    )


def test_the_memory_commands(command):
    memory = ("--memory", "m.db", "--json")
    assert command("correct", "Leap.", "--when", "a pit is ahead", *memory)[0] == 0
    assert command("memory", "export", "notes.json", *memory)[0] == 0
    assert command("memory", "forget", "1", *memory)[0] == 0
    assert json.loads(command("memory", "list", *memory)[1]) == []
    assert command("memory", "import", "notes.json", *memory)[0] == 0
    (found,) = json.loads(command("memory", "recall", "A hole lies ahead.", *memory)[1])
    assert (found["id"], found["kind"], found["text"]) == (2, "correction", "Leap.")


def test_models_says_which_keys_are_set_and_not_what_they_are(command):
    _, stdout, _ = command("models")
    assert "OPENAI_API_KEY is set" in stdout
    assert fake_key("openai") not in stdout
    assert mario_llm.models() == mario_llm.list_models()


def test_importing_the_package_and_its_command_loads_nothing_heavy():
    code = "import sys, mario_llm.cli.main; print({'numpy', 'openai', 'av', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
