"""The schema holds whatever the logits are, so these tests put noise in the model's place."""

import json

import numpy as np
import pytest

from mario_llm.llm.local.embedded import model_folder
from mario_llm.llm.local.in_process import Sampling, SchemaWriter
from mario_llm.llm.local.runtime import TOKENIZER
from mario_llm.llm.types import ProviderError

VOCABULARY, END_TOKEN = 49280, 49279


@pytest.fixture(scope="module")
def writer():
    tokenizer = (model_folder("smolvlm-256m") / TOKENIZER).read_bytes()
    return SchemaWriter(tokenizer, VOCABULARY, END_TOKEN, opening=" ")


def write(writer, properties, seed=0, temperature=1.0):
    """The reply, and the tokens that each run of the model was given."""
    noise, runs, read = np.random.default_rng(seed), [], 0
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    draft = writer.start(schema, Sampling(seed, temperature, max_tokens=200))
    while not draft.is_over:
        runs.append(draft.tokens[read:])
        read = len(draft.tokens)
        draft.choose(noise.standard_normal(VOCABULARY, np.float32))
    written = writer.finish(draft)
    assert written.complete and written.text.startswith("{")
    return json.loads(written.text), runs


@pytest.mark.parametrize("temperature", [0, 1e-9, 1, 100])
def test_every_option_can_be_chosen_though_some_begin_with_others(writer, temperature):
    options = ["right", "right jump", "right jump run", "left", "右"]
    chosen = {
        write(writer, {"action": {"enum": options}}, seed, temperature)[0]["action"] for seed in range(60)
    }
    assert chosen == set(options)


def test_noise_still_makes_valid_strings(writer):
    for seed in range(30):
        value, _ = write(writer, {"text": {"type": "string", "minLength": 3, "maxLength": 25}}, seed)
        assert list(value) == ["text"] and 3 <= len(value["text"]) <= 25


def test_forced_text_is_read_in_one_run_and_a_forced_ending_in_none(writer):
    properties = {"first": {"const": "one two"}, "choice": {"enum": ["a", "b"]}, "last": {"const": "three"}}
    _, runs = write(writer, properties)
    assert len(runs) == 1 and len(runs[0]) > 8


def test_a_special_token_in_a_schema_is_text(writer):
    text = "<end_of_utterance><image><|im_end|>"
    assert write(writer, {"text": {"const": text}}) == ({"text": text}, [])


def test_a_schema_that_cannot_be_followed_is_a_setup_error(writer):
    with pytest.raises(ProviderError, match=r"can't follow this schema.*colour") as caught:
        write(writer, {"text": {"type": "colour"}})
    assert caught.value.kind == "setup"
