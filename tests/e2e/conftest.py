"""Servers and repositories for the end-to-end tests."""

import contextlib
import os
import uuid

import pytest

from namespaces import unprivileged_host
from support import Host, Unavailable, server

STORES = ("directory", "minio", "seaweedfs", "hdfs")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests marked long")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        # Each worker runs its own servers, and HDFS is slow to start: let one worker use it.
        if "hdfs" in item.name or "hdfs" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("hdfs"))
    if not config.getoption("--long"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("long")])
        items[:] = [i for i in items if not i.get_closest_marker("long")]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """Skips a test that lacks something, with the reason. In CI every skip is a failure."""
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(Unavailable):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1], str(call.excinfo.value))
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI allows no skipped test: {report.longrepr}"


@contextlib.contextmanager
def servers(tmp_path_factory):
    with contextlib.ExitStack() as running:
        yield lambda kind: running.enter_context(server(kind, tmp_path_factory.mktemp(kind)))


@pytest.fixture
def serve(tmp_path_factory):
    """serve(kind) starts a server for this test alone, and returns its variables."""
    with servers(tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="session")
def serve_for_session(tmp_path_factory):
    with servers(tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="session")
def minio(serve_for_session):
    return serve_for_session("minio")


@pytest.fixture(scope="session")
def seaweedfs(serve_for_session):
    return serve_for_session("seaweedfs")


@pytest.fixture(scope="session")
def hdfs(serve_for_session):
    return serve_for_session("hdfs")


@pytest.fixture
def new_host(tmp_path_factory):
    """new_host(server's variables) is a host whose repository is new, and not yet initialised.

    Without a server the repository is a directory. Nothing is put in the test's tmp_path.
    """

    def make(variables=None):
        directory = tmp_path_factory.mktemp("hosts")
        variables = variables or {"CKPTFS_REPO": str(directory)}
        url = f"{variables['CKPTFS_REPO']}/repo-{uuid.uuid4().hex[:8]}"
        return Host(directory, variables | {"CKPTFS_REPO": url})

    return make


@pytest.fixture
def repo(new_host):
    return new_host().init()


@pytest.fixture
def s3_repo(new_host, minio):
    return new_host(minio).init()


@pytest.fixture
def user_repo():
    """A directory repository on a host that is not root."""
    with unprivileged_host() as host:
        yield host.init()


@pytest.fixture(params=[f"{store}-{kind}" for store in STORES for kind in ("plain", "encrypted")])
def any_repo(request, new_host):
    store, kind = request.param.split("-")
    variables = None if store == "directory" else request.getfixturevalue(store)
    return new_host(variables).init(encrypt=kind == "encrypted")
