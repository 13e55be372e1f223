"""Find the JSON object in what a model wrote."""

import json
from collections.abc import Collection
from typing import Any

from mario_llm.base.files import lower_keys


class InvalidReply(Exception):
    """The model's fault. The message is shown to it when it is asked again."""


def read_object(text: str, expected_keys: Collection[str]) -> dict[str, Any]:
    try:
        return lower_keys(json.loads(text))
    except (ValueError, AttributeError):
        raise InvalidReply("it holds no JSON object") from None
