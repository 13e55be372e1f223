"""What is read from a reply, and which replies are invalid."""

import json
from dataclasses import replace

from mario_llm.llm.types import Message
from tests.llm.contract.rig import (
    CHAT_FORMAT,
    GOOD,
    PNG,
    REQUEST,
    changed,
    only,
)
from tests.support.loopback import reply


def chose(message, finish="stop"):
    return changed(choices=[{"message": message, "finish_reason": finish}])


class TestReplies:
    def test_wrapped_json_is_read_at_the_first_ask(self, rig):
        for text in (
            f"```json\n{GOOD}\n```",
            f"Here is my move: {GOOD} Good luck!",
            f'<think>{{"reason": "draft", "action": "left"}}</think>{GOOD}',
            '{"Reason": "r", "ACTION": "right"}',
        ):
            rig.serve(text)
            assert (rig.ask().value, len(rig.calls)) == ("right", 1), text

    @only(*CHAT_FORMAT)
    def test_text_in_other_places(self, rig):
        draft = '{"reason": "draft", "action": "left"}'
        for message in (
            {"content": "", "reasoning": GOOD},
            {"content": None, "reasoning_content": GOOD},
            {"content": GOOD, "reasoning": draft, "refusal": None},
            {"content": [{"type": "text", "text": GOOD}, {"type": "thinking", "text": draft}]},
        ):
            rig.serve(chose(message))
            assert (rig.ask().value, len(rig.calls)) == ("right", 1), message

    @only("anthropic")
    def test_text_blocks_are_joined_without_the_thinking(self, rig):
        thinking = {"type": "thinking", "thinking": '{"action": "left"}'}
        rig.serve(changed(content=[thinking, *({"type": "text", "text": t} for t in (GOOD[:9], GOOD[9:]))]))
        assert rig.ask().value == "right"
        assert rig.logged[0]["text"] == GOOD

    def test_a_cut_reply_is_never_repaired(self, rig):
        rig.serve(lambda call: reply(call, GOOD[:-2], cut=True), lambda call: reply(call, "", cut=True))
        answer = rig.ask()
        assert (answer.value, len(rig.calls)) == (None, 2)
        assert "cap was used up" in answer.problem
        assert sum("--max-tokens" in notice for notice in rig.notices) == 1

    def test_a_refusal_is_asked_again_once_and_counted(self, rig, provider):
        if provider == "anthropic":
            refusals = [
                changed(content=[], stop_reason="refusal"),
                changed(stop_reason="schema_enforcement_failed"),
                changed(stop_reason="model_context_window_exceeded"),
            ]
        else:
            refusals = [
                chose({"content": None, "refusal": "No."}),
                chose({"content": "", "reasoning": GOOD}, "length"),
                changed(choices=[{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]),
                changed(choices=[{"finish_reason": "stop"}]),
                chose({"content": 7}),
            ]
        for refusal in (*refusals, "I can't help with that.", ""):
            rig.serve(refusal)
            assert (rig.ask().value, len(rig.calls)) == (None, 2)
        assert rig.caller.usage.invalid_replies == rig.caller.usage.calls == 2 * (len(refusals) + 2)

    def test_the_second_ask_shows_the_problem_and_keeps_the_frame(self, rig):
        rig.serve('{"action": "fly"}', GOOD)
        answer = rig.ask()
        assert (answer.value, answer.call_ids) == ("right", ("step/1", "step/1/again"))
        assert rig.calls[1].text.endswith('{"action": "fly"}\nUnusable: its action is unknown.')
        assert rig.calls[1].images == [PNG]

    def test_an_odd_body_is_logged_as_plain_json(self, rig):
        deep = json.loads("[" * 200 + "]" * 200)
        rig.serve(
            changed(usage={"prompt_tokens": "many", "input_tokens": -1}, model=3, a=float("nan"), b=deep)
        )
        assert rig.ask().value == "right"
        (logged,) = rig.logged
        assert (logged["input_tokens"], logged["model"], logged["raw"]["a"]) == (None, "", None)

    @only("ollama")
    def test_a_silently_cut_prompt_is_noted(self, rig):
        for characters, tokens, is_cut in ((8000, 2300, False), (8000, 2050, True), (40_000, 3000, True)):
            rig.serve(lambda call, tokens=tokens: reply(call, GOOD, input_tokens=tokens))
            rig.ask(replace(REQUEST, messages=(Message("user", ("x" * characters,)),)))
            assert any("OLLAMA_CONTEXT_LENGTH" in note for note in rig.logged[-1]["notes"]) == is_cut
