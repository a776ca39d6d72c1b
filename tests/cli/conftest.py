"""Fixtures that several of the command's test files share."""

import pytest
from running import classify, fingerprint, forecast, messages, sales


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """For each task, the fingerprint of its data as a clean CSV file."""
    data = {classify: messages(), forecast: sales()}
    return {train: fingerprint(train, tmp_path_factory.mktemp("c"), data[train]) for train in data}
