import io
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import PIL.Image
import pytest

from mario_llm.core.errors import UsageError
from mario_llm.llm.local import embedded
from mario_llm.llm.local.embedded import EmbeddedModel, Engine, model_folder
from mario_llm.llm.local.in_process import thread_count
from mario_llm.llm.types import Image, Message, ModelOptions, ProviderError, Request

TEXT, VISION = "smollm2-135m", "smolvlm-256m"
RULES = "Mario runs to the right and jumps over every enemy, pit and pipe that he meets on his way.\n" * 3


@pytest.fixture(scope="module")
def text_model():
    return EmbeddedModel(TEXT, ModelOptions())


@pytest.fixture(scope="module")
def vision_model():
    return EmbeddedModel(VISION, ModelOptions(temperature=0))


def painted(colour, size=(128, 120)):
    png = io.BytesIO()
    PIL.Image.new("RGB", size, colour).save(png, "PNG")
    return Image(png.getvalue())


def user(*parts):
    return (Message("user", parts),)


def fields(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


SENTENCE = fields(text={"type": "string", "minLength": 20, "maxLength": 60})


@pytest.mark.parametrize("seed", range(4))
def test_a_reply_meets_its_schema(text_model, seed):
    schema = fields(
        reason={"type": "string", "maxLength": 30},
        action={"enum": ["right", "right jump", "left"]},
        word={"type": "string", "pattern": "^[A-Z][a-z]{2,8}$"},
        frames={"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": 30}, "maxItems": 3},
    )
    reply = text_model.complete(Request(user(RULES, "What next?"), schema, seed))
    value = json.loads(reply.text)
    assert list(value) == ["reason", "action", "word", "frames"]
    assert len(value["reason"]) <= 30
    assert value["action"] in ("right", "right jump", "left")
    assert re.fullmatch("[A-Z][a-z]{2,8}", value["word"])
    assert len(value["frames"]) <= 3 and all(1 <= frames <= 30 for frames in value["frames"])
    assert (reply.finish, reply.cost_usd, text_model.paid) == ("stop", 0, False)
    assert reply.input_tokens > 60 and reply.output_tokens > 15


def test_the_seed_decides_the_reply_even_when_threads_share_the_model(text_model):
    requests = [Request(user("Tell a story."), SENTENCE, seed) for seed in (1, 2, 1, 2)]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(text_model.complete, requests))
    assert replies[:2] == replies[2:]
    assert replies[0].text != replies[1].text


def test_a_closed_model_loads_again_and_replies_the_same(text_model):
    request = Request(user(RULES, "Tell a story."), SENTENCE, seed=5)
    before = text_model.complete(request)
    text_model.close()
    assert text_model.complete(request) == before


def test_logits_are_the_same_bit_for_bit_warm_or_cold_on_any_threads():
    def logits(engine, *parts):
        first = engine.start(engine.template.render(user(*parts)))
        return np.stack([first, engine.extend([100]), engine.extend([200, 300, 400])])

    parts = (RULES * 4, painted("red"), "And now:", painted("blue"), "What changed?")
    cold = logits(Engine(model_folder(VISION), vision=True, threads=1), *parts)
    warm = Engine(model_folder(VISION), vision=True, threads=12)
    logits(warm, RULES, "Something else.", painted("blue"))
    assert not np.array_equal(logits(warm, *parts[:3], painted("green"), parts[4]), cold)
    assert np.array_equal(logits(warm, *parts), cold)
    assert np.array_equal(logits(warm, *parts), cold)


@pytest.mark.parametrize("colour", ["red", "blue"])
def test_the_picture_decides_the_answer(vision_model, colour):
    messages = user(painted(colour, (256, 240)), "What color is this image?")
    reply = vision_model.complete(Request(messages, fields(color={"enum": ["red", "green", "blue"]})))
    assert json.loads(reply.text) == {"color": colour}


@pytest.mark.parametrize(
    ("size", "tokens"), [((512, 480), 64), ((256, 240), 16), ((120, 129), 9), ((1, 1), 1), ((1024, 960), 64)]
)
def test_the_encoder_input_follows_the_image_size(size, tokens):
    assert embedded.Picture.of(painted("red", size)).tokens == tokens


def test_only_the_latest_pictures_are_remembered(monkeypatch):
    encoder = embedded.VisionEncoder(model_folder(VISION), threads=1)
    red, green, blue = (embedded.Picture.of(painted(colour, (64, 64))) for colour in ("red", "green", "blue"))
    monkeypatch.setattr(embedded, "_REMEMBERED_BYTES", 2 * encoder.embed(red).astype(np.float16).nbytes)
    encoded, prepare = [], embedded._inputs
    monkeypatch.setattr(embedded, "_inputs", lambda picture: encoded.append(picture) or prepare(picture))
    for picture in (green, red, blue, red, green):
        encoder.embed(picture)
    assert encoded == [green, blue, green]


def test_the_output_cap_ends_a_reply_as_length():
    reply = EmbeddedModel(TEXT, ModelOptions(max_tokens=6)).complete(Request(user("Hello."), SENTENCE))
    assert (reply.finish, reply.output_tokens) == ("length", 6)


def test_a_prompt_over_the_context_is_refused(text_model):
    with pytest.raises(ProviderError, match=r"holds 8,192 .* Shorten the prompt") as caught:
        text_model.complete(Request(user("jump " * 9000), SENTENCE))
    assert caught.value.kind == "setup"


def test_a_text_model_refuses_an_image(text_model):
    with pytest.raises(ProviderError, match="Use local/smolvlm2-500m") as caught:
        text_model.complete(Request(user(painted("red")), SENTENCE))
    assert caught.value.kind == "setup"


def test_a_broken_image_is_refused(vision_model):
    with pytest.raises(ProviderError, match="can't be read"):
        vision_model.complete(Request(user(Image(painted("red").png[:60])), SENTENCE))


def test_a_cached_model_loads_neither_the_hubs_client_nor_onnx():
    model_folder(TEXT)
    program = f"""
import sys
from mario_llm.llm.local import embedded
embedded.model_folder({TEXT!r})
print(sorted({{"huggingface_hub", "onnx"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_threads_are_a_setting(monkeypatch):
    monkeypatch.setenv("MARIO_LLM_THREADS", "3")
    assert thread_count() == 3


@pytest.mark.parametrize("setting", ["0", "-1", "two", "1.5", "99999"])
def test_a_bad_thread_setting_is_refused(monkeypatch, setting):
    monkeypatch.setenv("MARIO_LLM_THREADS", setting)
    with pytest.raises(UsageError, match="MARIO_LLM_THREADS"):
        EmbeddedModel(TEXT, ModelOptions())
