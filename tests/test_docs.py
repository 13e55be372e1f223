"""Every example in the READMEs and the manual is run in its page's order, and every link is followed."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.support.examples import (
    BLOCK,
    ROOT,
    TAKES_HOURS,
    check_script,
    examples_of,
    find_command,
    mario_llm_command,
    parse,
    reader,
    without_uv,
)

PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
BENCHMARKS = ROOT / "docs/benchmarks.md"
WITH_EXAMPLES = [page for page in PAGES if examples_of(page) and page not in (TUTORIAL, BENCHMARKS)]
ONLY_AFTER_A_WHOLE_PLAY = ("Attempt ", "Lesson: ", "Video: ")
JUMPS = (2, 4, 5)
CEILING = 176
"""The height of Mario when he stands on the ceiling of the tutorial's stage."""


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch):
    examples = examples_of(page)
    with reader(tmp_path, monkeypatch) as you:
        for example in examples:
            printed = you.follow(example)
            if example.kind == "python":
                assert example.shown in ("", printed)
            elif example.kind == "command":
                assert_prints(example, printed)
            else:
                assert any(example.kind in each.text for each in examples), "No example reads this file."


def test_the_tutorials_correction_is_recalled_and_followed_by_the_built_in_model(tmp_path, monkeypatch):
    *install, play, view, correct, play_again = examples_of(TUTORIAL)
    with reader(tmp_path, monkeypatch) as you:
        for example in install:
            you.follow(example)
        printed = mario_llm_command([*words_of(play), "--max-decisions", "26"])
        assert_prints(play, printed)
        assert "Video: runs/first/video.mp4" in printed
        assert_prints(view, you.follow(view))

        # Another CPU may play differently, so the step is looked for, as a reader does it.
        jumps = [step for step in steps_in("runs/first") if step["action"] in JUMPS]
        jump = next((step for step in jumps if step["after"]["y"] >= CEILING), jumps[0])
        stored = mario_llm_command([*words_of(correct)[:-1], str(jump["number"])])
        assert_prints(correct, stored)
        enough = ["--max-decisions", str(jump["number"] + 16), "--no-video"]
        assert_prints(play_again, mario_llm_command(words_of(play_again) + enough))

    steps = steps_in("runs/second")
    there = next(step for step in steps if any(note["ahead"] == 0 for note in step.get("recalled", ())))
    assert there["recalled"][0]["text"] == words_of(correct)[1]
    assert there["reason"].startswith("The correction")
    assert there["action"] not in JUMPS
    if stored == correct.shown and str(jump["number"]) == words_of(correct)[-1]:
        assert max(step["after"]["y"] for step in steps) < CEILING
        assert any(step["after"]["y"] == 0 for step in steps[there["number"] :])


def test_the_commands_of_the_benchmarks_are_understood():
    """They take hours, so they are not run."""
    blocks = [example.text for example in examples_of(BENCHMARKS) if example.kind == "command"]
    lines = [without_uv(line) for line in blocks + re.findall(r"`(python [^`]+)`", prose(BENCHMARKS))]
    assert len(lines) > 5
    for line in lines:
        if TAKES_HOURS.fullmatch(line):
            check_script(line)
        else:
            program, *words = shlex.split(line, comments=True)
            assert program == "mario-llm"
            parse(words)


def test_commands_in_running_text_exist_with_their_flags():
    mentions = [each for page in PAGES for each in re.findall(r"`mario-llm ([^`]+)`", prose(page))]
    assert len(mentions) > 5
    for written in mentions:
        command, rest = find_command(written.split())
        assert not hasattr(command, "commands") or not rest or not rest[0].isalpha(), written
        commands = [command, *getattr(command, "commands", {}).values()]
        known = {flag for it in commands for each in it.params for flag in (*each.opts, *each.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", written)) <= known | {"--help"}, written


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_index_leads_to_every_page():
    index = ROOT / "docs/README.md"
    assert set(ROOT.glob("docs/**/*.md")) - {target for target, _ in links_of(index)} == {index}


def assert_prints(example, printed):
    """The lines that the page shows come in that order. Their numbers and spacing may differ.

    Plays and comparisons are cut short, so only the beginning of each of their lines must be the same.
    """
    plays = re.search(r"mario-llm (play|compare|resume) (?!.*--dry-run)", example.text)
    lines = map(outline, printed.splitlines())
    for shown in example.shown.splitlines():
        if shown.strip() in ("", "...") or (plays and shown.startswith(ONLY_AFTER_A_WHOLE_PLAY)):
            continue
        wanted = outline(re.split(r": |(?<=\S)  ", shown)[0] if plays else shown)
        is_found = any(line.startswith(wanted) if plays else line == wanted for line in lines)
        assert is_found, f"{example.text}\ndoes not print\n{shown}\nbut\n{printed}"


def outline(line):
    line = re.sub(r"\d+(?:[.,]\d+)*( \w+?s\b)?", lambda number: "0" + (number[1] or "")[:-1], line)
    return re.sub(r"([ ─])\1+", r"\1", line.strip())


def words_of(example):
    return shlex.split(example.text)[1:]


def steps_in(run):
    return [json.loads(line) for line in Path(run, "steps.jsonl").read_text(encoding="utf-8").splitlines()]


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def links_of(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
