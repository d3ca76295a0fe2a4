"""The seeded records that every workload stores, and how they change between checkpoints."""

import random

CHANGED = 0.01
ADDED = 0.005


def key(number):
    return f"key-{number:011}"


def value(rng):
    """100 bytes of JSON, which compress to about two fifths."""
    bits = rng.getrandbits
    return (
        f'{{"account":{10**8 + bits(26)},"session":"{bits(132):033x}",'
        f'"cents":{10**5 + bits(19)},"seen":{17 * 10**8 + bits(26)}}}'
    )


def touched(rng, count):
    """Yields, for each checkpoint in turn, the numbers of the records written before it."""
    yield range(count)
    while True:
        added = range(count, count + round(count * ADDED))
        yield [*rng.sample(range(count), round(count * CHANGED)), *added]
        count = added.stop


def rounds(count, seed=1):
    """Yields, for each checkpoint in turn, an iterator of (key, value). Use each one up in turn."""
    rng = random.Random(seed)
    for numbers in touched(rng, count):
        yield ((key(number), value(rng)) for number in numbers)
