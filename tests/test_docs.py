"""Every example in the manual is run, in the order of its page, against a stand-in model and cut short."""

import io
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

import mario_llm
from mario_llm.cli.main import app, main
from tests.support.examples import cut_short
from tests.support.providers import use_fake_keys

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"(?:^\s*(?:\$ |\w+=\S+ )*|uv run )mario-llm( .*)")
EXAMPLE_RUN = re.compile(r"RUN\d?|runs/NAME")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_relative_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@each_page
def test_commands_in_running_text_exist_with_their_flags(page):
    for written in re.findall(r"`mario-llm ([^`]+)`", BLOCK.sub("", page.read_text(encoding="utf-8"))):
        command, rest = find_command(written.split())
        assert not hasattr(command, "commands") or not rest or not rest[0].isalpha(), written
        commands = [command, *getattr(command, "commands", {}).values()]
        known = {flag for it in commands for each in it.params for flag in (*each.opts, *each.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", written)) <= known | {"--help"}, written


@each_page
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    use_fake_keys(monkeypatch)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO())
    shutil.copytree(ROOT / "tests/fixtures/clears", "tests/fixtures/clears")
    for folder in {name for _, text in blocks for name in re.findall(r'prompts ?=? "?([\w-]+)', text)}:
        shutil.copytree(ROOT / "prompts/mario", Path(folder, "mario"))
    names = {}
    with cut_short(monkeypatch):
        for kind, text in blocks:
            if kind == "python":
                exec(compile(text, page.name, "exec"), names)
            for words in commands_in(text) if kind in ("", "sh", "bash", "console") else ():
                run(with_files(words, blocks), capsys)


def test_the_examples_are_found():
    blocks = [block for page in PAGES for block in BLOCK.findall(page.read_text(encoding="utf-8"))]
    shell = "\n".join(text for kind, text in blocks if kind not in ("python", "toml", "json", "mermaid"))
    assert len(commands_in(shell)) == len(re.findall(r"(?<![\w/])mario-llm (?:[a-z]|--)", shell)) > 20


def commands_in(text):
    found = map(COMMAND.search, text.replace("\\\n", " ").splitlines())
    return [shlex.split(match[1], comments=True) for match in found if match]


def find_command(words):
    command = typer.main.get_command(app)
    while words and words[0] in getattr(command, "commands", ()):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def with_files(words, blocks):
    """RUN is the page's latest run, and a TOML file that it hasn't made is the one that it prints."""
    for before, word in zip(["", *words], words, strict=False):
        if word.endswith(".toml") and before != "--out" and not Path(word).exists():
            Path(word).write_text(next(text for kind, text in blocks if kind == "toml"), encoding="utf-8")
    if not any(map(EXAMPLE_RUN.fullmatch, words)) and words[0] not in ("view", "resume"):
        return words
    if not any(Path().glob("*/*/run.json")):
        mario_llm.town_run() if words[0] == "town" else mario_llm.play(max_decisions=1)
    latest = max(Path().glob("*/*/run.json"), key=lambda path: path.stat().st_mtime_ns).parent
    return [str(latest) if EXAMPLE_RUN.fullmatch(word) else word for word in words]


def run(words, capsys):
    if "--scheduler" in words:  # it needs the reader's cluster, so it is only parsed
        command, rest = find_command(words)
        command.make_context("mario-llm", rest)
        return
    with pytest.raises(SystemExit) as ended:
        main(words)
    assert not ended.value.code, f"mario-llm {shlex.join(words)}\n{capsys.readouterr().err}"
