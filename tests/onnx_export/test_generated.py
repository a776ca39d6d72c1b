"""Generated programs give in onnxruntime, and in Gyre when imported again, what they gave before.

`scripts/onnx-export` checks more of them.
"""

from collections import Counter

import generated
import pytest
from generated import AGREES, NOT_A_PROGRAM, UNSTEADY, verdict
from readers import Runtime

COUNTS = {"random": 120, "loops": 25}


@pytest.mark.parametrize("reader", generated.READERS)
@pytest.mark.parametrize("generator", COUNTS)
def test_generated_programs_agree(generator, reader):
    verdicts = {seed: verdict(generator, seed, reader) for seed in range(COUNTS[generator])}
    assert not {k: x for k, x in verdicts.items() if x not in (AGREES, UNSTEADY, NOT_A_PROGRAM)}
    assert Counter(verdicts.values())[AGREES] >= len(verdicts) - 1


@pytest.mark.parametrize("generator", COUNTS)
def test_one_wrong_element_is_noticed(generator, monkeypatch):
    class Wrong(Runtime):
        def run(self, inputs):
            results = super().run(inputs)
            results[0].flat[-1] += 0.1
            return results

    monkeypatch.setitem(generated.READERS, "wrong", Wrong)
    assert "is off by 0.1" in verdict(generator, 0, "wrong")
