"""`--scene`: what a picture shows in words, as the eyes of `local/mario` see it."""

from collections.abc import Callable


def open_describer() -> Callable[[bytes], list[str]]:
    """From a PNG to a line for each thing. Raises `UsageError` if the weights are missing or damaged."""
    from mario_llm.models.mario.eyes import Eyes
    from mario_llm.models.mario.scene import describe

    eyes = Eyes()
    return lambda png: describe(eyes.look(png))
