"""A quick, seeded round of each fuzz target."""

import random

import pytest

from tests.fuzz import TARGETS, mutated


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_samples(name):
    target, seeds = TARGETS[name]
    rng, pool = random.Random(7), list(seeds())
    for _ in range(200):
        data = rng.choice(pool)
        for _ in range(rng.choice([1, 2, 6])):
            data = mutated(data, rng)
        target(data)
