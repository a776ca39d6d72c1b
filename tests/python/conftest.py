"""Each test has a context of its own, and those that take `run` run both eagerly and compiled."""

import gyre as gy
import pytest


@pytest.fixture(autouse=True)
def context():
    with gy.Context(seed=0, threads=1) as made:
        yield made


@pytest.fixture(params=["eager", "compiled"])
def run(request):
    """run(f, *args) calls f in one of the two ways."""

    def call(f, *args, **settings):
        return gy.function(f, eager=request.param == "eager", **settings)(*args)

    return call
