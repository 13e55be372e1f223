"""The live page in Chromium, used as a person uses it."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import mario_llm
from tests.live.test_socket import held_at
from tests.pages.conftest import browser  # noqa: F401
from tests.pages.runs import LAPTOP
from tests.support.mario import play_moves, steps_of, turns

CORRECTION = "Leap <img src=x onerror=alert(1)> now"
PICTURE = "document.getElementById('game').toDataURL()"


@pytest.fixture
def visit(browser):  # noqa: F811
    """The test fails on any console error, or a request to another server."""
    problems, contexts = [], []

    def open_page(server, **options):
        contexts.append(context := browser.new_context(**{"viewport": LAPTOP} | options))
        inside = (server.url.partition("?")[0], "data:")
        context.set_default_timeout(60_000)
        context.on("console", lambda said: said.type == "error" and problems.append(said.text))
        context.on("weberror", lambda error: problems.append(str(error.error)))
        context.on("request", lambda request: request.url.startswith(inside) or problems.append(request.url))
        page = context.new_page()
        page.goto(server.url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


def banner_says(page, words):
    page.locator("#banner", has_text=words).wait_for()


def test_a_death_is_watched_corrected_by_clicking_and_the_correction_recalled(visit, serve, model):
    page = visit(serve(max_decisions=8))
    page.locator("#forecast", has_text="About $").wait_for()
    page.get_by_role("button", name="Start").click()
    page.locator("#words", has_text="Mario is on flat ground.").wait_for()
    banner_says(page, "Mario died")
    page.reload()
    banner_says(page, "Mario died")
    page.locator("#rows button", has_text="died").click()
    page.get_by_label("Say what to do").fill(CORRECTION)
    page.get_by_role("button", name="Replay from here").click()
    banner_says(page, "limit of decisions")

    expect(page.locator("#words")).to_contain_text(f"Your correction was recalled at step 7{CORRECTION}")
    expect(page.locator("#labels")).to_contain_text(re.compile("with rewinds.*coached"))
    assert [CORRECTION in call.text for call in turns(model)] == [False] * 6 + [True, False]
    steps = steps_of(next(Path("runs").iterdir()))
    assert steps[6].before == steps[5].before and steps[7].after.x > steps[5].after.x

    undone = page.locator("#rows .undone .number")
    expect(undone).to_have_text(["6"])
    page.reload()
    expect(undone).to_have_text(["6"])
    expect(page.locator("#rows .rewind")).to_have_text("rewind to 5")
    undone.click()
    expect(page.locator("#words")).to_contain_text(re.compile("Undoneby the rewind.*correction, for step 6"))

    page.get_by_role("tab", name="Memory").click()
    page.locator("#notes .note", has_text=CORRECTION).get_by_role("button", name="Edit").click()
    page.get_by_label("What to do", exact=True).fill("Leap.")
    page.get_by_role("button", name="Save").click()
    page.locator("#notes .corrected", has_text="Leap.").wait_for()
    assert [note.text for note in mario_llm.memory_list("mario.db") if note.kind == "correction"] == ["Leap."]

    # A rewind shows before the step that follows it.
    page.locator("#rows button").nth(2).click()
    page.get_by_role("button", name="Play from here myself").click()
    expect(undone).to_have_text([*"345678"], timeout=60_000)
    expect(page.locator("#totals")).to_contain_text("step 2 ")


def test_a_replay_that_is_asked_for_during_a_slow_call_shows_the_play_again(visit, serve, model):
    arrived, may_answer = held_at(model, 3)
    page = visit(serve(max_decisions=8))
    page.locator("#forecast", has_text="About $").wait_for()
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#rows button")).to_have_count(2, timeout=30_000)
    assert arrived.wait(30)
    page.locator("#rows button").nth(1).click()
    expect(page.locator("#past")).to_have_text("Just before step 2")
    page.get_by_role("button", name="Replay from here").click()
    expect(page.locator("#past")).to_be_hidden()
    may_answer.set()
    expect(page.locator("#rows .rewind")).to_have_text("rewind to 1", timeout=30_000)


def test_a_person_plays_by_keyboard_and_the_run_replays_to_the_same_x(visit, serve, tmp_path):
    page = visit(serve())
    page.get_by_label("Who plays").select_option("human")
    page.get_by_role("button", name="Start").click()
    banner_says(page, "Your turn")
    first_picture = page.evaluate(PICTURE)
    page.keyboard.down("Space")
    page.locator("#rows button", has_text="jump").first.wait_for()
    page.keyboard.up("Space")
    page.keyboard.down("Shift")
    page.keyboard.down("ArrowRight")
    banner_says(page, "Mario died")
    assert page.evaluate(PICTURE) != first_picture

    result = mario_llm.resume(no_video=True)
    steps = steps_of(result.run)
    assert (result.outcome, result.labels) == ("died", ("played by a person", "full controller"))
    assert {step.by for step in steps} == {"human"}
    assert sum(step.length for step in steps) > 15 * len(steps)
    assert [step.action.word for step in (steps[0], steps[-1])] == ["jump", "run right"]
    pressed = [[action.word, frames] for step in steps for action, frames in step.buttons]
    again = play_moves(tmp_path / "again", pressed)
    assert (again.outcome, again.x) == ("died", result.x) and result.x > 40


def test_a_phone_has_buttons_to_touch_and_a_gamepad_works(visit, serve):
    page = visit(serve(model="human", base_url=None), viewport={"width": 360, "height": 700}, has_touch=True)
    page.get_by_role("button", name="Start").tap()
    banner_says(page, "Your turn")
    for part in ("#game", "#pad", "#pause"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_text("Jump", exact=True).first.tap()
    page.locator("#rows .action", has_text="jump").wait_for()
    page.evaluate("""() => {
      navigator.getGamepads = () => [null, { buttons: [], axes: [-1, 0] }];
      dispatchEvent(new Event("gamepadconnected"));
    }""")
    page.locator("#rows .action", has_text="left").first.wait_for()
