"""Each test has a context of its own, and the summary says how much was compared."""

import agreement
import gyre as gy
import pytest


@pytest.fixture(autouse=True)
def context():
    with gy.Context(seed=0, threads=1) as made:
        yield made


def pytest_terminal_summary(terminalreporter):
    terminalreporter.line(", ".join(f"{n} {what}" for what, n in agreement.compared.items()))
