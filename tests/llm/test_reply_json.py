import json
import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mario_llm.llm.caller import MAX_DEPTH, MAX_REPLY_CHARACTERS, InvalidReply, read_object

KEYS = ("reason", "action")
FINAL = '{"reason": "final", "action": "right"}'
DRAFT = '{"reason": "draft", "action": "left"}'

syntax = st.lists(st.sampled_from([*'{}[]":,\\ \n1', "<think>", "</think>", "```", '"action"', "null"]))
awkward_text = st.text() | syntax.map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | awkward_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=5,
)
answers = st.fixed_dictionaries({"reason": values, "action": awkward_text})
prose = awkward_text.map(lambda text: text.replace("{", "").replace("<", ""))


@given(answers, prose, prose, st.sampled_from([None, 2]), st.booleans())
def test_any_answer_is_found_in_any_prose(answer, before, after, indent, escaped):
    assert (
        read_object(before + json.dumps(answer, indent=indent, ensure_ascii=escaped) + after, KEYS) == answer
    )


@given(answers, awkward_text.filter(lambda text: "</" not in text))
def test_thinking_never_beats_the_answer(answer, thoughts):
    assert read_object(f"<think>{thoughts}{DRAFT}{thoughts}</think>{json.dumps(answer)}", KEYS) == answer


@given(answers)
def test_no_truncation_is_repaired(answer):
    text = json.dumps(answer)
    for length in range(len(text)):
        with pytest.raises(InvalidReply):
            read_object(text[:length], KEYS)


@given(awkward_text)
def test_any_text_gives_an_object_or_an_invalid_reply(text):
    with suppress(InvalidReply):
        assert isinstance(read_object(text, KEYS), dict)


@pytest.mark.parametrize(
    "text",
    [
        f"```json\n{FINAL}\n```",
        f"I use {{braces}} and a stray {{ here. {FINAL} }} Done {{}}",
        f'The form is {{"reason": ..., "action": ...}}, so: {FINAL}',
        f"{DRAFT} No, rather: {FINAL}",
        f'{FINAL} where {{"action": "right"}} means walking',
        f"{DRAFT}</think>{FINAL}",
        f'{{"reason": "unfinished</think>{FINAL}',
        f"{FINAL}<THOUGHT>{DRAFT}</THOUGHT>",
        f"[{FINAL}]",
        f'{{"response": {FINAL}}}',
        '\ufeff{" Reason": "final", "ACTION": "right"}',
    ],
)
def test_the_final_answer_wins(text):
    assert read_object(text, KEYS) == json.loads(FINAL)


def test_a_real_line_break_in_a_string_is_read():
    assert read_object('{"reason": "a\nb"}', KEYS) == {"reason": "a\nb"}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (" \n", "empty"),
        ("I go right.", "no JSON object"),
        (f"<think>{DRAFT}", "no JSON object"),
        (f"<think>{DRAFT}</think>I'd rather not.", "no JSON object"),
        (f"{DRAFT} No, rather: {FINAL[:-4]}", "cut off"),
        (f'{{"before": {DRAFT}, "action": ', "cut off"),
        ('{"action": right}', "broken"),
        ('{"action": NaN}', "out of range"),
        ('{"action": 1e999}', "out of range"),
        pytest.param(f'{{"action": {"9" * 5000}}}', "out of range", id="long number"),
        pytest.param(f'{{"action": {"[" * MAX_DEPTH}{"]" * MAX_DEPTH}}}', "nests", id="deep"),
        pytest.param(" " * MAX_REPLY_CHARACTERS + FINAL, "longer", id="long"),
    ],
)
def test_the_problem_is_named(text, problem):
    with pytest.raises(InvalidReply, match=problem):
        read_object(text, KEYS)


@pytest.mark.parametrize("unit", ["{", '{"', '{"a":', '{"a":[', "<think>", "</think>", '{"a" x}', "{ "])
def test_the_longest_reply_is_read_quickly(unit):
    text = unit * (MAX_REPLY_CHARACTERS // len(unit))
    started = time.process_time()
    with pytest.raises(InvalidReply):
        read_object(text, KEYS)
    assert time.process_time() - started < 3
