"""Fixtures for tests that run under scripts/with-server."""

import os
import shutil
import tempfile
import uuid
from pathlib import Path

import pytest

from cluster import SANITIZER_REPORT, Cluster, private_install
from database import Database


def pytest_configure():
    if "PGHOST" not in os.environ:
        raise pytest.UsageError("these tests need a throwaway server: run scripts/test")


def shared_directory():
    """Unlike pytest's own temporary directories, the server's user can read this one."""
    with tempfile.TemporaryDirectory(prefix="scd.", dir="/tmp") as directory:
        os.chmod(directory, 0o755)
        yield Path(directory)


@pytest.fixture
def server_dir():
    """A directory for files that the server reads, as in COPY FROM."""
    yield from shared_directory()


@pytest.fixture
def new_role():
    """Makes roles that can log in. They outlast the test's databases, and so may own objects."""
    admin = Database("postgres")
    roles = []

    def create():
        roles.append(f"role_{uuid.uuid4().hex}")
        admin.run(f"CREATE ROLE {roles[-1]} LOGIN")
        return roles[-1]

    yield create
    for role in roles:
        admin.run(f"DROP ROLE {role}")
    admin.close()


@pytest.fixture(scope="session")
def template_with_extension():
    """Copying it is much quicker than CREATE EXTENSION."""
    name = f"template_{uuid.uuid4().hex}"
    admin = Database("postgres")
    admin.run(f"CREATE DATABASE {name}")
    template = Database(name)
    template.run("CREATE EXTENSION scd")
    template.close()
    yield name
    admin.run(f"DROP DATABASE {name}")
    admin.close()


@pytest.fixture
def new_db(new_role, template_with_extension):
    """Makes fresh databases: new_db() with the extension, new_db(extension=False) without."""
    admin = Database("postgres")
    databases = []

    def create(extension=True):
        name = f"test_{uuid.uuid4().hex}"
        template = template_with_extension if extension else "template1"
        admin.run(f"CREATE DATABASE {name} TEMPLATE {template}")
        databases.append(Database(name))
        return databases[-1]

    yield create
    for database in databases:
        admin.run(f"DROP DATABASE {database.name} WITH (FORCE)")
        database.close()
    admin.close()


@pytest.fixture
def db(new_db):
    return new_db()


@pytest.fixture
def cluster(server_dir):
    """A running server of the test's own, with the extension in its database postgres."""
    server = Cluster(Path(shutil.which("initdb")).parent, server_dir / "server")
    try:
        server.start()
        server.connect().run("CREATE EXTENSION scd")
        yield server
    finally:
        logs = server.close()
    report = SANITIZER_REPORT.search(logs)
    assert not report, logs[report.start():][:4000]


@pytest.fixture(scope="session")
def newer_bindir():
    """The argument for cluster.upgrade(): a newer PostgreSQL that has scd too."""
    pg_config = os.environ.get("SCD_UPGRADE_PG_CONFIG")
    if not pg_config:
        pytest.skip("SCD_UPGRADE_PG_CONFIG names no newer PostgreSQL")
    for directory in shared_directory():
        yield private_install(pg_config, directory)
