"""The work that every contender does. It imports nothing of theirs."""

import random
import string

_chance = random.Random(1)
_WORDS = ["".join(_chance.choices(string.ascii_lowercase, k=_chance.randint(2, 9))) for _ in range(2000)]
_ZIPF = [1 / rank for rank in range(1, len(_WORDS) + 1)]


def small(n):
    return {"n": n, "status": "ok"}


def message(n):
    """2 KB of made-up words, about as compressible as English."""
    return {"role": "assistant", "content": " ".join(random.Random(n).choices(_WORDS, _ZIPF, k=600))[:2048]}
