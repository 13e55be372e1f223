"""What every provider must do: the real SDK against a loopback server, through the real caller and run."""

import json
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from mario_llm.base.errors import MarioError, UsageError
from mario_llm.base.prompts import Prompts
from mario_llm.models import caller as caller_module
from mario_llm.models import wire
from mario_llm.models.budget import Budget, BudgetReached
from mario_llm.models.caller import Caller
from mario_llm.models.reply_json import InvalidReply
from mario_llm.models.specs import open_model
from mario_llm.models.types import Image, Message, ModelOptions, ProviderError, Request
from mario_llm.store.run import create_run, reopen_run
from tests.support.loopback import Loopback, Response, error, in_turn, reply
from tests.support.providers import HOSTED, KEY_VARIABLES, PRICED_MODELS, SERVERS, fake_key, use_fake_keys

PNG = b"\x89PNG\r\n\x1a\n not decoded by anyone"
SCHEMA = {
    "type": "object",
    "properties": {"reason": {"type": "string"}, "action": {"type": "string", "enum": ["right", "left"]}},
    "required": ["reason", "action"],
    "additionalProperties": False,
}
REQUEST = Request((Message("system", ("Rules.",)), Message("user", ("次は?", Image(PNG)))), SCHEMA)
GOOD = '{"reason": "穴がある", "action": "right"}'
PROMPTS = Prompts({"models/ask_again": "Unusable: {{ problem }}."})
EVERY_PROVIDER = HOSTED + SERVERS
CHAT_FORMAT = tuple(name for name in EVERY_PROVIDER if name != "anthropic")


def only(*providers):
    return pytest.mark.parametrize("provider", providers)


def parse_action(found):
    if found.get("action") not in ("right", "left"):
        raise InvalidReply("its action is unknown")
    return found["action"]


class Rig:
    """One provider, its server and a run."""

    def __init__(self, provider, server, path):
        self.provider, self.server, self.path = provider, server, path
        self.events, self.waits = [], []
        self.stack = ExitStack()
        self.run = self.stack.enter_context(create_run(path, "test", {}, {}))
        self.caller = None
        self._asked = 0

    def open(self, model=None, cap_usd=1.0, **options):
        spec = f"{self.provider}/{model or PRICED_MODELS.get(self.provider, 'some-model')}"
        options = ModelOptions(**{"base_url": self.server.base_url(self.provider), **options})
        self.model = open_model(spec, options, self.events.append)
        self.caller = Caller(self.model, self.run, PROMPTS, Budget(cap_usd), on_event=self.events.append)

    def resume(self, **settings):
        self.stack.close()
        self.run = self.stack.enter_context(reopen_run(self.path))
        self._asked = 0
        self.open(**settings)

    def serve(self, *steps):
        self.server.calls.clear()
        self.waits.clear()
        self.server.script = in_turn(*steps)

    def ask(self, request=REQUEST):
        if self.caller is None:
            self.open()
        self._asked += 1
        return self.caller.ask(f"step/{self._asked}", request, parse_action)

    def failure(self):
        with pytest.raises(MarioError) as caught:
            self.ask()
        assert len(str(caught.value).splitlines()) <= 2
        assert len(str(caught.value)) < 500
        return caught.value

    @property
    def calls(self):
        return self.server.calls

    @property
    def logged(self):
        return [entry["reply"] for entry in self.run.entries("calls")]

    @property
    def notices(self):
        return [event.text for event in self.events]


@pytest.fixture(params=EVERY_PROVIDER)
def provider(request):
    return request.param


@pytest.fixture
def rig(provider, tmp_path, monkeypatch):
    use_fake_keys(monkeypatch)
    with Loopback(in_turn(GOOD)) as server:
        rig = Rig(provider, server, tmp_path / "run")
        clock = SimpleNamespace(sleep=rig.waits.append, perf_counter=time.perf_counter)
        monkeypatch.setattr(caller_module, "time", clock)
        with rig.stack:
            yield rig


def changed(text=GOOD, **fields):
    """A normal reply with some top-level fields replaced."""
    return lambda call: Response({**reply(call, text).body, **fields})


def chose(message, finish="stop"):
    return changed(choices=[{"message": message, "finish_reason": finish}])


def effort_in(body):
    nested = body.get("reasoning") or body.get("output_config") or {}
    return body.get("reasoning_effort") or nested.get("effort")


def caps_in(body):
    return {name: value for name, value in body.items() if name.startswith("max_")}


class TestRequest:
    def test_defaults(self, rig, provider):
        rig.serve(lambda call: reply(call, GOOD, model="reported-id"))
        assert rig.ask().value == "right"
        (call,) = rig.calls
        assert call.path == ("/v1/messages" if provider == "anthropic" else "/v1/chat/completions")
        assert (call.text, call.images, call.schema) == ("Rules.\n次は?", [PNG], SCHEMA)
        assert list(call.schema["properties"]) == ["reason", "action"]
        assert caps_in(call.body) == {"max_completion_tokens" if provider == "openai" else "max_tokens": 4096}
        assert effort_in(call.body) == ("low" if provider in (*HOSTED, "ollama") else None)
        assert not call.body.keys() & {"temperature", "seed", "n", "stop", "stream"}
        assert ("provider" in call.body) == (provider == "openrouter")
        (logged,) = rig.logged
        assert (logged["text"], logged["model"], logged["notes"]) == (GOOD, "reported-id", [])
        assert (logged["input_tokens"], logged["output_tokens"]) == (1000, 50)
        assert logged["raw"] == reply(call, GOOD, model="reported-id").body
        assert rig.model.paid == (provider in HOSTED)
        assert logged["cost_usd"] > 0 if provider in HOSTED else logged["cost_usd"] == 0

    def test_options_and_odd_text(self, rig):
        rig.open(effort="high", temperature=0.0, max_tokens=100_000)
        rig.ask(replace(REQUEST, messages=(Message("user", ("half \ud83d", "", Image(PNG))),)))
        (call,) = rig.calls
        assert (effort_in(call.body), call.body["temperature"]) == ("high", 0.0)
        assert list(caps_in(call.body).values()) == [100_000]
        assert call.text == "half ?"

    @only("anthropic")
    def test_the_system_text_is_cached_unless_refused(self, rig):
        rig.serve(error(400, "system.0.cache_control: Extra inputs are not permitted"), GOOD)
        assert rig.ask().value == "right"
        assert [call.body["system"][-1].get("cache_control") for call in rig.calls] == [
            {"type": "ephemeral"},
            None,
        ]
        assert "anthropic-version" in rig.calls[0].headers

    def test_threads_share_a_model(self, rig):
        def echo(call):
            if "temperature" in call.body:
                return error(400, "temperature is not supported")
            return replace(reply(call, {"action": call.text}), delay=0.01)

        rig.serve(echo)
        rig.open(temperature=1.0)

        def ask(number):
            request = Request((Message("user", (str(number),)),), SCHEMA)
            return rig.caller.ask(str(number), request, lambda found: int(found["action"])).value

        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(ask, range(6))) == list(range(6))
        assert rig.caller.usage.calls == len(rig.logged) == 6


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


class TestRefusedParameters:
    def test_each_is_dropped_once_and_recorded(self, rig):
        def picky(call):
            if "temperature" in call.body:
                return error(400, "Unsupported value: 'temperature' does not support 0.5 with this model.")
            if call.schema:
                return error(422, "Invalid parameter.", param="response_format")
            if effort_in(call.body):
                return error(400, '"qwen3-thinking" does not support thinking')
            return reply(call, GOOD)

        rig.serve(picky)
        rig.open(model="qwen3-thinking", temperature=0.5, effort="low")
        assert [rig.ask().value, rig.ask().value] == ["right", "right"]
        assert [call.images for call in rig.calls] == [[PNG]] * 5
        assert (rig.caller.usage.calls, rig.waits) == (2, [])
        for logged in rig.logged:
            for note, word in zip(
                logged["notes"], ("temperature 0.5", "schema", "effort 'low'"), strict=True
            ):
                assert word in note
        assert sum("dropped" in notice for notice in rig.notices) == 3

    @only(*CHAT_FORMAT)
    def test_the_cap_is_renamed_but_never_dropped(self, rig):
        rig.serve(lambda call: error(400, f"Unsupported parameter: {min(caps_in(call.body))!r}"))
        assert "--max-tokens" in str(rig.failure())
        first, second = (caps_in(call.body) for call in rig.calls)
        assert first | second == {"max_tokens": 4096, "max_completion_tokens": 4096}

    @only("anthropic")
    def test_effort_and_schema_are_dropped_apart(self, rig):
        for field, kept in (("effort", "format"), ("format", "effort")):
            rig.open()
            rig.serve(error(400, f"output_config.{field}: not supported by this model"), GOOD)
            rig.ask()
            assert list(rig.calls[1].body["output_config"]) == [kept]

    @only("openrouter")
    def test_no_route_gives_up_the_effort_before_the_schema(self, rig):
        rig.serve(error(404, "No endpoints found that can handle the requested parameters."), GOOD)
        assert rig.ask().value == "right"
        assert (effort_in(rig.calls[1].body), rig.calls[1].schema) == (None, SCHEMA)


SETUP_FAILURES = [
    (error(401, "Incorrect API key provided"), "a valid key"),
    (Response([{"error": {"code": 400, "message": "API key not valid."}}], 400), "a valid key"),
    (Response({"error": {"code": 401, "message": "No auth credentials found"}}), "a valid key"),
    (error(403, "Country not supported"), "may use this model"),
    (error(404, "The model `gpt-5.9` does not exist", code="model_not_found"), "has no model"),
    (error(404, "model: claude-nope", type="not_found_error"), "has no model"),
    (error(404, 'model "x" not found, try pulling it first'), "has no model"),
    (error(400, "x/y is not a valid model ID"), "has no model"),
    (error(400, "Invalid content type. image_url is only supported by certain models."), "can't see images"),
    (error(404, "No endpoints found that support image input"), "can't see images"),
    (error(500, "image input is not supported - hint: you may need the mmproj"), "can't see images"),
    (error(500, "this model is missing data required for image input"), "can't see images"),
    (Response({"error": "Model does not support images."}, 400), "can't see images"),
    (Response({"object": "error", "message": "x is not a multimodal model"}, 400), "can't see images"),
    (error(400, "the request exceeds the available context size"), "too long"),
    (error(400, "'max_tokens' is too large. This model's maximum context length is 4096"), "too long"),
    (error(400, "prompt is too long: 210000 tokens > 200000 maximum"), "too long"),
    (error(400, "max_tokens is too large: 4096. This model supports at most 2048"), "--max-tokens"),
    (Response("404 page not found", 404), "--base-url"),
    (Response({"detail": "Not Found"}, 404), "--base-url"),
    (Response({"error": "Unexpected endpoint or method."}), "--base-url"),
    (Response("<!DOCTYPE html><p>Credit balance", headers={"Content-Type": "text/html"}), "--base-url"),
    (error(400, "Nope.\n\x1b[31m" + "very " * 5000), "refused the request"),
]
QUOTA_FAILURES = [
    error(429, "You exceeded your current quota", type="insufficient_quota"),
    error(429, "Limit reached", code="project_spend_limit_exceeded"),
    error(400, "Your credit balance is too low", type="invalid_request_error"),
    error(403, "Pay up", type="billing_error"),
    error(402, "Insufficient credits"),
    Response({"error": {"code": 402, "message": "Insufficient credits"}}),
    Response([{"error": {"details": [{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]}}], 429),
]
PASSING_FAILURES = [
    *(error(status, "Try later") for status in (408, 429, 500, 503, 529)),
    Response("<html>Bad gateway</html>", 502),
    Response({"error": {"message": "Upstream failed", "code": 502}}),
    Response({"choices": [{"message": {"content": GOOD}, "finish_reason": "error"}]}),
    Response([{"error": {"message": "Overloaded"}}]),
    *(Response(body) for body in (b"", b"\xff\xfe\x00", '{"choices": [{"mess', "null", {}, "[" * 100_000)),
    Response({"choices": []}),
    Response("not gzip", headers={"Content-Encoding": "gzip"}),
    Response(hang_up_after=0),
    lambda call: replace(reply(call, GOOD), hang_up_after=20),
    replace(error(500, "Cut short"), hang_up_after=5),
]


class TestFailures:
    def test_bad_setup_is_a_usage_error_with_no_retry(self, rig):
        for response, way_out in SETUP_FAILURES:
            rig.serve(response)
            failure = rig.failure()
            assert (type(failure), len(rig.calls)) == (UsageError, 1), str(failure)
            assert way_out in str(failure)
            assert str(failure).isprintable()
        assert rig.logged == []

    def test_bad_setup_after_a_reply_stops_the_run(self, rig):
        rig.serve(GOOD, error(401, "Key revoked"))
        rig.ask()
        assert (rig.failure().kind, len(rig.calls)) == ("key", 2)

    def test_a_used_up_quota_ends_at_once(self, rig):
        for response in QUOTA_FAILURES:
            rig.serve(response)
            assert (rig.failure().kind, len(rig.calls)) == ("quota", 1), response

    def test_a_passing_failure_is_retried_and_never_counted(self, rig):
        for response in PASSING_FAILURES:
            rig.serve(response, GOOD)
            assert (rig.ask().value, rig.waits) == ("right", [1.0]), response
        assert (len(rig.logged), rig.caller.usage.invalid_replies) == (len(PASSING_FAILURES), 0)

    def test_retries_back_off_and_end(self, rig):
        rig.serve(error(503, "Down"))
        assert "6 tries" in str(rig.failure())
        assert (rig.waits, len(rig.calls), rig.logged) == ([1, 2, 4, 8, 16], 6, [])

    def test_it_waits_as_told(self, rig):
        per_minute = {
            "message": "You exceeded your current quota, please check your plan and billing details.",
            "details": [{"violations": [{"quotaId": "RequestsPerMinute"}]}, {"retryDelay": "17s"}],
        }
        for response, seconds in (
            (error(429, "Slow", {"Retry-After": "7"}), 7),
            (error(529, "Slow", {"Retry-After": "0"}), 0),
            (error(429, "Slow", {"Retry-After": "3", "retry-after-ms": "2500"}), 2.5),
            (error(503, "Slow", {"Retry-After": formatdate(0, usegmt=True)}), 0),
            (error(429, "Please try again in 1m2.5s."), 62.5),
            (Response([{"error": per_minute}], 429), 17),
            *((error(429, "Slow", {"Retry-After": odd}), 1) for odd in ("soon", "-5", "nan", "inf")),
        ):
            rig.serve(response, GOOD)
            assert (rig.ask().value, rig.waits) == ("right", [seconds]), response
        rig.serve(error(429, "Slow", {"Retry-After": formatdate(time.time() + 60, usegmt=True)}), GOOD)
        rig.ask()
        assert 40 < rig.waits[0] <= 60
        rig.serve(error(429, "Slow", {"Retry-After": "86400"}))
        assert "86400 s" in str(rig.failure())
        assert rig.waits == []

    def test_the_timeout_covers_the_whole_call(self, rig):
        def trickling(call):
            return replace(reply(call, GOOD), trickle=0.02)

        rig.serve(trickling, Response(delay=30), replace(error(500, "x" * 999), trickle=0.02))
        rig.open(timeout=0.15)
        rig.caller.usage.calls = 1  # on a busy machine even connecting may take this long
        started = time.monotonic()
        failure = rig.failure()
        assert time.monotonic() - started < 4
        assert (failure.kind, rig.logged) == ("timeout", [])
        assert "--timeout" in str(failure)

    def test_an_endless_body_is_cut_off(self, rig, monkeypatch):
        monkeypatch.setattr(wire, "MAX_BODY_BYTES", 1000)
        rig.serve("x" * 2000)
        assert "sent over" in str(rig.failure())

    def test_a_server_that_is_down(self, rig, provider):
        rig.open()
        rig.server.__exit__()
        failure = rig.failure()
        assert (type(failure), rig.waits) == (UsageError, [])
        assert rig.server.origin in str(failure)
        assert ("Start it with" in str(failure)) == (provider in SERVERS)

    def test_a_gateway_page_after_a_reply_is_waited_out(self, rig):
        rig.serve(GOOD, Response("<html>One moment</html>"), GOOD)
        assert [rig.ask().value, rig.ask().value, rig.waits] == ["right", "right", [1]]


class TestKeys:
    def test_only_its_own_key_is_sent(self, rig, provider, monkeypatch):
        with Loopback() as elsewhere:
            for vendor in ("OPENAI", "ANTHROPIC"):
                monkeypatch.setenv(f"{vendor}_BASE_URL", elsewhere.origin)
                monkeypatch.setenv(f"{vendor}_CUSTOM_HEADERS", "X-Team: secret\nAuthorization: Bearer secret")
                for suffix in ("ORG_ID", "PROJECT_ID", "ADMIN_KEY", "AUTH_TOKEN"):
                    monkeypatch.setenv(f"{vendor}_{suffix}", "secret")
            monkeypatch.setenv("HTTP_PROXY", elsewhere.origin)
            rig.ask()
        secrets = {name: value for name, value in rig.calls[0].headers.items() if "secret" in value}
        assert secrets == ({"authorization": f"Bearer {fake_key(provider)}"} if provider in HOSTED else {})
        assert ("authorization" in rig.calls[0].headers) == (provider in HOSTED)
        assert elsewhere.calls == []

    def test_a_redirect_is_not_followed(self, rig):
        with Loopback() as elsewhere:
            rig.serve(lambda call: Response(status=307, headers={"Location": elsewhere.origin + call.path}))
            assert elsewhere.origin in str(rig.failure())
        assert elsewhere.calls == []

    @only(*KEY_VARIABLES)
    def test_a_pasted_key_works_and_an_echoed_one_is_hidden(self, rig, provider, monkeypatch):
        key = fake_key(provider)
        monkeypatch.setenv(KEY_VARIABLES[provider], f' "{key}"\r\n')
        shown = []
        for response in (
            error(401, f"{'padding ' * 22}{key}"),
            Response(f"Bad {key}", 400),
            Response(status=302, headers={"Location": f"/login?key={key}"}),
            Response(headers={f"illegal header {key}": "x"}),
        ):
            rig.serve(response)
            shown += traceback.format_exception(rig.failure())
        rig.serve(
            error(400, f"No schema for {key}"), changed({"action": "right", "reason": key}, **{key: [key]})
        )
        assert rig.ask().value == "right"
        assert rig.calls[0].headers["authorization"] == f"Bearer {key}"
        written = (rig.path / "calls.jsonl").read_text(encoding="utf-8")
        assert "[key]" in written
        assert key[:12] not in "".join([*shown, *rig.notices, written])

    @only("vllm")
    def test_a_placeholder_key_does_not_garble_replies(self, rig, monkeypatch):
        monkeypatch.setenv("VLLM_API_KEY", "right")
        assert rig.ask().value == "right"


class TestCost:
    @pytest.mark.parametrize(
        ("provider", "usage", "tokens", "microdollars"),
        [
            (
                "openai",
                {
                    "prompt_tokens": 1000,
                    "completion_tokens": 300,
                    "prompt_tokens_details": {"cached_tokens": 800},
                },
                (1000, 300),
                200 * 2 + 800 * 0.5 + 300 * 10,
            ),
            (
                "gemini",
                {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1400},
                (1000, 400),
                6000,
            ),
            (
                "anthropic",
                {
                    "input_tokens": 100,
                    "cache_read_input_tokens": 700,
                    "cache_creation_input_tokens": 200,
                    "output_tokens": 50,
                },
                (1000, 50),
                100 * 2 + 700 * 0.5 + 200 * 3 + 50 * 10,
            ),
            ("openrouter", {"prompt_tokens": 9, "completion_tokens": 9, "cost": 0.004}, (9, 9), 4000),
            ("openrouter", {"cost": 0}, (None, None), 0),
            (
                "openrouter",
                {"cost": 0.001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.02}},
                (None, None),
                21_000,
            ),
        ],
    )
    def test_every_kind_of_token_is_billed(
        self, rig, provider, usage, tokens, microdollars, monkeypatch, tmp_path
    ):
        path = tmp_path / "providers.toml"
        path.write_text(f"[{provider}.prices.m]\ninput=2\noutput=10\ncache_read=0.5\ncache_write=3", "utf-8")
        monkeypatch.setenv("MARIO_LLM_PROVIDERS", str(path))
        rig.serve(changed(usage=usage))
        rig.open(model="m")
        rig.ask()
        (logged,) = rig.logged
        assert (logged["input_tokens"], logged["output_tokens"]) == tokens
        assert logged["cost_usd"] == pytest.approx(microdollars / 1e6)

    def test_an_unknown_price_is_not_zero(self, rig, provider):
        for model, response in (("never-heard-of", GOOD), (None, changed(usage=None))):
            rig.serve(response)
            rig.open(model=model)
            assert rig.ask().value == "right"
            assert rig.logged[-1]["cost_usd"] == (None if provider in HOSTED else 0)
        assert any("can't hold" in notice for notice in rig.notices) == (provider in HOSTED)

    @only(*HOSTED)
    def test_the_cap_holds_across_resumes(self, rig):
        rig.ask()
        price = rig.caller.usage.cost_usd
        for cap_in_calls, calls in ((2.5, 2), (2.5, 2), (4, 4)):
            rig.resume(cap_usd=cap_in_calls * price)
            with pytest.raises(BudgetReached, match="--max-cost"):
                for _ in range(9):
                    rig.ask()
            assert len(rig.calls) == calls
            assert rig.caller.usage.cost_usd == pytest.approx(calls * price)

    @only(*SERVERS)
    def test_a_server_needs_no_budget(self, rig):
        rig.open(cap_usd=0)
        assert rig.ask().value == "right"

    def test_a_resumed_run_pays_for_no_finished_call(self, rig):
        rig.serve(GOOD, "Hmm.", error(402, "Out of credit"))
        rig.ask()
        assert isinstance(rig.failure(), ProviderError)
        rig.serve('{"action": "left"}')
        rig.resume()
        assert [rig.ask().value, rig.ask().value] == ["right", "left"]
        (call,) = rig.calls
        assert "Hmm." in call.text
        assert (rig.caller.usage.calls, rig.caller.usage.invalid_replies) == (3, 1)


class TestOverrides:
    @only("acme")
    def test_a_new_provider(self, rig, monkeypatch, tmp_path):
        path = tmp_path / "providers.toml"
        path.write_text(
            f"""
            [acme]
            address = "{rig.server.origin}/api"
            key_variable = "ACME_KEY"
            send_schema = false
            extra_body = {{ top_k = 5 }}
            prices."eye-1.5" = {{ input = 1, output = 4 }}
            """,
            "utf-16",
        )
        monkeypatch.setenv("MARIO_LLM_PROVIDERS", str(path))
        monkeypatch.setenv("ACME_KEY", "acme-key")
        rig.open(model="eye-1.5", base_url=None)
        assert rig.ask().value == "right"
        (call,) = rig.calls
        assert (call.path, call.headers["authorization"]) == ("/api/chat/completions", "Bearer acme-key")
        assert (call.schema, call.body["top_k"]) == (None, 5)
        assert rig.caller.usage.cost_usd == pytest.approx(0.0012)

    @only("openai")
    def test_its_own_address_gets_the_organization(self, rig, monkeypatch, tmp_path):
        path = tmp_path / "providers.toml"
        path.write_text(f'[openai]\naddress = "{rig.server.base_url("openai")}"', "utf-8")
        monkeypatch.setenv("MARIO_LLM_PROVIDERS", str(path))
        monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{rig.server.origin}/ignored")
        rig.open(base_url=None)
        rig.ask()
        (call,) = rig.calls
        assert (call.path, call.headers["openai-organization"]) == ("/v1/chat/completions", "org-1")
        assert "OPENAI_BASE_URL is ignored" in rig.notices[0]
