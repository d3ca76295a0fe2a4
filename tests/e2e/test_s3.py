"""S3 as it is deployed: MinIO, behind a proxy that plays the parts that MinIO lacks."""

import datetime
import email.utils
import os
import ssl
import time

import pytest

from proxy import Proxy, Reply, s3_error
from support import run

DATA = os.urandom(3 << 20)


@pytest.fixture
def proxy(minio):
    with Proxy(minio["AWS_ENDPOINT_URL"]) as running:
        yield running


@pytest.fixture
def host(new_host, minio, proxy):
    return new_host(minio | {"AWS_ENDPOINT_URL": proxy.url})


def round_trip(host):
    host.init().run("save", "--as", "file", "-", "one", input=DATA)
    assert host.other_host().run("cat", "one/file", text=False).stdout == DATA


def refusal(host, *arguments):
    result = host.run(*arguments, check=False)
    assert result.returncode != 0
    return result.stderr


def pack_uploads(proxy):
    uploads = [r for r in proxy.requests if r.method == "PUT" and "/packs/" in r.target]
    assert uploads
    return uploads


def test_wrong_bucket(host):
    for command in ("init", "list"):
        assert "NoSuchBucket" in refusal(host, command, "--repo", "s3://no-such-bucket/a")


def test_store_that_ignores_conditional_writes(host, proxy):
    accepted = Reply(200, headers={"etag": '"1"'})
    proxy.intercept = lambda request: accepted if request.method == "PUT" else None
    assert "ignores conditional writes" in refusal(host, "init")
    assert not any(r.method == "PUT" and r.target.endswith("/config") for r in proxy.requests)


def test_store_that_rejects_conditional_writes(host, proxy):
    refused = s3_error(501, "NotImplemented")
    proxy.intercept = lambda request: refused if "if-none-match" in request.headers else None
    assert "conditionally (If-None-Match): NotImplemented" in refusal(host, "init")


@pytest.mark.parametrize("store", ["minio", "seaweedfs"])
def test_server_refuses_a_damaged_upload(request, new_host, store):
    variables = request.getfixturevalue(store)
    damaged = set()

    def damage_once(put):
        if put.method == "PUT" and put.target not in damaged:
            damaged.add(put.target)
            put.fault = "flipped-request"

    with Proxy(variables["AWS_ENDPOINT_URL"]) as proxy:
        proxy.intercept = damage_once
        round_trip(new_host(variables | {"AWS_ENDPOINT_URL": proxy.url}))
    assert [upload.status for upload in pack_uploads(proxy)][:2] == [400, 200]


def test_connections_are_reused(host, proxy):
    host.init()
    assert proxy.connections < len(proxy.requests) / 2


def test_throttling_and_stalls(host, proxy):
    faults = ["503"] * 5 + ["stall"]
    proxy.stall = 3600
    proxy.intercept = lambda request: setattr(request, "fault", faults.pop() if faults else None)
    host.run("init", "--stall-time", "1s")
    assert proxy.injected == {"503": 5, "stall": 1}


def test_store_that_stays_down(host, proxy):
    proxy.down = True
    assert host.url in refusal(host, "init", "--retry-time", "1s")
    assert 3 < len(proxy.requests) < 20


def test_tls(new_host, minio, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    subject = ("-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1")
    files = ("-keyout", key, "-out", certificate)
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)

    with Proxy(minio["AWS_ENDPOINT_URL"], tls=tls) as proxy:
        host = new_host(minio | {"AWS_ENDPOINT_URL": proxy.url})
        assert "certificate" in refusal(host, "init")
        assert "PEM" in refusal(host, "init", "--ca-bundle", tmp_path / "absent")
        host.env["AWS_CA_BUNDLE"] = str(certificate)
        by_name = proxy.url.replace("127.0.0.1", "localhost")
        assert "certificate" in refusal(host.other_host(AWS_ENDPOINT_URL=by_name), "init")
        assert proxy.requests == []
        round_trip(host)


def test_virtual_host_addressing(host, proxy):
    host.env["AWS_ENDPOINT_URL"] = proxy.url.replace("127.0.0.1", "s3.localhost")
    host.env["CKPTFS_S3_ADDRESSING"] = "Virtual"
    round_trip(host)
    assert all(r.headers["host"].startswith("ckptfs.s3.localhost:") for r in proxy.requests)


def test_region_is_discovered(host, proxy):
    moved = s3_error(301, "PermanentRedirect", x_amz_bucket_region="eu-north-1")
    proxy.intercept = lambda r: None if "/eu-north-1/" in r.headers["authorization"] else moved
    host.init()
    assert [request.status for request in proxy.requests].count(301) == 1


def test_clock_skew_is_corrected(host, proxy):
    ahead = 600  # which MinIO itself still tolerates

    def keep_time(request):
        signed = datetime.datetime.fromisoformat(request.headers["x-amz-date"]).timestamp()
        date = email.utils.formatdate(time.time() + ahead, usegmt=True)
        on_time = abs(time.time() + ahead - signed) < 100
        return None if on_time else s3_error(403, "RequestTimeTooSkewed", date=date)

    proxy.intercept = keep_time
    host.init()
    assert [request.status for request in proxy.requests].count(403) == 1


@pytest.mark.parametrize(
    ("option", "value", "kind"), [("SSE", "aes256", "AES256"), ("KMS_KEY", "test", "aws:kms")]
)
def test_encryption_and_storage_class(host, proxy, option, value, kind):
    host.env |= {f"CKPTFS_S3_{option}": value, "CKPTFS_S3_STORAGE_CLASS": "reduced_redundancy"}
    round_trip(host)
    puts = [request for request in proxy.requests if request.method == "PUT"]
    assert {put.headers["x-amz-server-side-encryption"] for put in puts} == {kind}
    assert pack_uploads(proxy)[0].headers["x-amz-storage-class"] == "REDUCED_REDUNDANCY"


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--s3-storage-class=glacier", "cannot be read back"),
        ("--s3-sse=yes", "must be AES256"),
        ("--s3-addressing=dns", "must be auto"),
    ],
)
def test_bad_options(host, proxy, option, message):
    assert message in refusal(host, "init", option)
    assert proxy.requests == []
