"""All randomness derives from the run's seed and a stable name, so that a resumed run repeats it."""

import hashlib
import random


def derive_seed(seed: int, *names: object) -> int:
    digest = hashlib.sha256("/".join(map(str, (seed, *names))).encode()).digest()
    return int.from_bytes(digest[:4])


def derive_random(seed: int, *names: object) -> random.Random:
    return random.Random(derive_seed(seed, *names))
