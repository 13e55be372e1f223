import pytest
from hypothesis import given
from hypothesis import strategies as st

from mario_llm.core.errors import UsageError
from mario_llm.report.video.drawing import WHITE, blank, font_files, typeface


def drawn(text):
    image = blank(60, 30)
    typeface(18).draw_wrapped(image, 0, 0, text, WHITE)
    return image.tobytes()


def test_each_script_has_its_own_glyphs():
    korean_which_no_shipped_font_has = "한"
    characters = ["", korean_which_no_shipped_font_has, *"あア右穴、éőЖΩ★◀"]
    assert len({drawn(character) for character in characters}) == len(characters)


@given(st.text(max_size=200))
def test_any_text_fits_its_box(text):
    face = typeface(18)
    lines = face.wrap(text, 120, 3)
    assert len(lines) <= 3
    assert all(face.width(line) <= 120 and line.isprintable() for line in lines)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("run\r\n\x00right\u202e\ud83d", ["run right"]),
        ("go 🍄👩‍🚀 on", ["go on"]),
        ("cafe\u0301", ["café"]),
        ("jump over the Goomba", ["jump over the", "Goomba"]),
        ("openrouter/some-model", ["openrouter/", "some-model"]),
        ("右へ進んでから跳ぶ。", ["右へ進んでから跳", "ぶ。"]),
        ("右へ進んでから「跳ぶ」", ["右へ進んでから", "「跳ぶ」"]),
        ("右へ進んでから飛。", ["右へ進んでから", "飛。"]),
    ],
)
def test_wrapping(text, lines):
    assert typeface(18).wrap(text, 8 * 18, 3) == lines


def test_an_endless_word_fills_its_lines_and_ends_in_an_ellipsis():
    first, second = typeface(18).wrap("W" * 100_000, 100, 2)
    assert first == "WWWWW"
    assert second.endswith("W…")


def test_the_users_font_supplies_what_the_others_lack(monkeypatch):
    assert typeface(18).wrap("𝐀", 100, 1) == ["\ufffd"]
    monkeypatch.setenv("MARIO_LLM_FONT", str(font_files(bold=False)[0].with_name("STIXGeneral.ttf")))
    assert typeface(18).wrap("𝐀あ", 100, 1) == ["𝐀あ"]


def test_a_font_that_is_none_is_named(monkeypatch):
    monkeypatch.setenv("MARIO_LLM_FONT", __file__)
    with pytest.raises(UsageError, match="MARIO_LLM_FONT"):
        typeface(18)
