"""Keep the database out of the unit tests, which `make quick` must finish in under a minute."""

import pytest


@pytest.fixture(scope="session")
def create_database():
    pytest.fail("A test that needs a database belongs under tests/integration, not tests/unit.")
