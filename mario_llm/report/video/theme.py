"""The video's size and colours."""

type Colour = tuple[int, int, int]

WIDTH, HEIGHT = 1280, 720

BACKGROUND = (16, 18, 30)
SURFACE = (38, 42, 64)
WHITE = (246, 246, 250)
PALE = (206, 211, 228)
MUTED = (138, 146, 178)
GOLD = (255, 196, 48)
RED = (255, 96, 84)
GREEN = (112, 222, 96)
SKY = (122, 176, 255)
VIOLET = (204, 156, 255)


def outcome_colour(outcome: str) -> Colour:
    if outcome == "cleared":
        return GREEN
    return RED if outcome in ("died", "timed_out", "stuck", "invalid_replies") else GOLD
