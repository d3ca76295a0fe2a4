"""What the tests of the mount share."""

import contextlib
import os
import time

import pytest

from proxy import Proxy

# The mount promises that what it shows is at most a second old.
STALENESS = 1.1


@contextlib.contextmanager
def fails_with(*codes):
    with pytest.raises(OSError) as caught:
        yield
    assert caught.value.errno in codes, caught.value


@contextlib.contextmanager
def after_losing(mount):
    """Kills the mount, and yields the top of another host's, which has an empty cache."""
    mount.kill()
    with mount.host.other_host().mount() as second:
        yield second.path


@contextlib.contextmanager
def behind_proxy(host, **options):
    with Proxy(host.env["AWS_ENDPOINT_URL"], **options) as proxy:
        host.env["AWS_ENDPOINT_URL"] = proxy.url
        yield proxy


@contextlib.contextmanager
def requests_during(proxy):
    """Yields a list that afterwards holds the block's requests."""
    start, made = len(proxy.requests), []
    yield made
    made += proxy.requests[start:]


def states_of(host):
    return {checkpoint["name"]: checkpoint["state"] for checkpoint in host.json("list")}


def read_uncached(path):
    """Reads through the daemon, not from the kernel's pages."""
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return file.read()


def let_views_expire():
    time.sleep(STALENESS)
