"""Fixtures for every test: the plant data, and empty databases."""

import logging
import os
import uuid

import pytest
from hypothesis import settings

from tests.support.requirements import need, need_cases

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _log_left_on():
    """`demo` and `simulate --plc` silence their process's log, which later tests read."""
    yield
    logging.disable(logging.NOTSET)


@pytest.fixture(scope="session")
def cases():
    """The folder of real plant data, with answers computed outside the product."""
    return need_cases()


@pytest.fixture
def postgres():
    """The URL of a new, empty database on the server that DRYFRAME_TEST_POSTGRES names."""
    server = os.environ.get("DRYFRAME_TEST_POSTGRES")
    need(server, "a PostgreSQL server, named by DRYFRAME_TEST_POSTGRES")
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield f"{server}/{name}"
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """The URL of an empty database of each kind."""
    return f"sqlite:///{tmp_path / 'site.db'}" if request.param == "sqlite" else request.getfixturevalue("postgres")
