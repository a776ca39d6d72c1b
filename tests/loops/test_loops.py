"""Generated loop programs, large enough for the passes to act, give the same results in every form.

`scripts/loops SEED --shrink` prints the least of a program that fails here.
"""

from functools import cache

import pytest
from check import Comparison, check
from forms import Form
from generate import generate

SEEDS = range(48)
# Each is about half of the share of the programs that it acts on. If a pass comes to need larger
# loops than these, enlarge the programs and keep the share.
LEAST_SHARES = {
    **{"lift": 0.3, "sink": 0.3, "split": 0.2, "ragged": 0.12, "eager": 0.1},
    "rows at once": 0.4,
    # Only nine programs are flat, so the rarer passes are asked to act on just one.
    **{"flat split": 0.08, "flat ragged": 0.02, "flat tables": 0.02},
}


@cache
def outcome(seed):
    return check(generate(seed))


@pytest.mark.parametrize("seed", SEEDS)
def test_every_form_agrees_with_the_program_without_passes(seed):
    assert not outcome(seed).fault, outcome(seed).form


@pytest.mark.parametrize("name", LEAST_SHARES)
def test_the_programs_reach(name):
    reached = sum(name in outcome(seed).reached for seed in SEEDS)
    assert reached >= LEAST_SHARES[name] * len(SEEDS)


def test_one_wrong_element_is_noticed():
    class Wrong(Form):
        def __call__(self, given):
            results = [x.copy() for x in super().__call__(given)]
            results[0].flat[-1] += 0.1
            return results

    program = generate(0)
    assert "result 0" in Comparison(program).difference(Wrong(program))
