"""Random names and contents for the checks, so that a program with a fixed answer fails."""

import random

WORDS = ["otter", "maple", "comet", "pebble", "walnut", "heron", "violet", "ember", "fjord", "quartz"]


def word() -> str:
    return f"{random.choice(WORDS)}{random.randrange(10_000, 100_000)}"
