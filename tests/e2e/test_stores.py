"""The conformance suite of tests/unit/store_test.c, on each real store."""

import pytest

from proxy import FAULTS, Proxy
from support import BUILD


def conform(host, *arguments):
    result = host.execute(BUILD / "tests/unit/test-store", host.url, *arguments, check=False)
    assert result.returncode == 0, result.stderr
    assert "ok 5 /store/race\n" in result.stdout


@pytest.mark.parametrize("store", ["minio", "seaweedfs", "hdfs"])
def test_conformance(request, new_host, store):
    conform(new_host(request.getfixturevalue(store)))


@pytest.mark.parametrize("kind", ["httpfs", "hdfs-kerberos"])
def test_conformance_of_other_ways_into_hdfs(serve, new_host, kind):
    conform(new_host(serve(kind)), "-s", "/store/many")


@pytest.mark.sanitize
def test_conformance_with_faults(minio, new_host):
    with Proxy(minio["AWS_ENDPOINT_URL"], fault_rate=0.2) as proxy:
        proxy.stall = 0.1
        conform(new_host(minio | {"AWS_ENDPOINT_URL": proxy.url}), "--faulty")
    assert set(proxy.injected) == set(FAULTS)
