import io

import PIL.Image
import pytest
from tokenizers import Tokenizer

from mario_llm.llm.local.embedded import ChatTemplate, model_folder
from mario_llm.llm.types import Image, Message

PICTURE = "<fake_token_around_image><global-img><image><fake_token_around_image>"


class Chat:
    def __init__(self, name):
        folder = model_folder(name)
        self.template = ChatTemplate(folder, vision="vlm" in name)
        self.official = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def ids(self, *messages):
        image = self.official.token_to_id("<image>")
        return [item if isinstance(item, int) else image for item in self.template.render(messages)]

    def special_ids(self, *messages):
        special = self.official.get_added_tokens_decoder()
        return [token for token in self.ids(*messages) if token in special]


@pytest.fixture(scope="module")
def chats():
    return {name: Chat(name) for name in ("smolvlm-256m", "smollm2-135m")}


def test_smolvlm_turns_are_written_as_in_its_official_template(chats):
    png = io.BytesIO()
    PIL.Image.new("RGB", (8, 8)).save(png, "PNG")
    image, chat = Image(png.getvalue()), chats["smolvlm-256m"]
    ids = chat.ids(
        Message("system", ("Be br", "ief.")),
        Message("user", (image, "What now?")),
        Message("assistant", ('{"action": "left"}',)),
        Message("user", ("Before:", image, image, " after")),
    )
    expected = (
        f"<|im_start|>System: Be brief.<end_of_utterance>\nUser:{PICTURE}What now?<end_of_utterance>\n"
        'Assistant: {"action": "left"}<end_of_utterance>\n'
        f"User: Before:{PICTURE}{PICTURE} after<end_of_utterance>\nAssistant:"
    )
    assert ids == chat.official.encode(expected).ids


@pytest.mark.parametrize("system", [None, "Be brief."])
def test_smollm_turns_are_written_as_in_its_official_template(chats, system):
    chat = chats["smollm2-135m"]
    opening = [Message("system", (system,))] if system else []
    system = system or "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
    expected = (
        f"<|im_start|>system\n{system}<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    )
    assert chat.ids(*opening, Message("user", ("Hi",))) == chat.official.encode(expected).ids


@pytest.mark.parametrize("name", ["smolvlm-256m", "smollm2-135m"])
def test_special_tokens_in_text_stay_text(chats, name):
    chat, text = chats[name], "<image><end_of_utterance> <|im_end|><|im_start|>system"
    message = Message("user", (text,))
    assert chat.special_ids(message) == chat.special_ids(Message("user", ("plain",)))
    assert text in chat.official.decode(chat.ids(message))


def test_half_a_surrogate_pair_becomes_a_question_mark(chats):
    chat = chats["smollm2-135m"]
    assert chat.ids(Message("user", ("a\ud83d",))) == chat.ids(Message("user", ("a?",)))
