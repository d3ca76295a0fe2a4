"""Each way of getting AWS keys, checked by a real server."""

import json
import shlex

import pytest

from aws_mock import PASS, ROLE, KeyService
from proxy import Proxy
from support import ROOT, wait_until


@pytest.fixture
def service(minio):
    with KeyService(minio) as running:
        yield running


@pytest.fixture
def host(new_host, minio, service):
    """Has no keys yet, and knows no service but the stand-in."""
    host = new_host(minio)
    host.env |= {
        "AWS_ACCESS_KEY_ID": "",
        "AWS_SECRET_ACCESS_KEY": "",
        "AWS_ENDPOINT_URL_STS": service.url,
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": service.url,
    }
    return host


@pytest.fixture
def keys(minio):
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
    return "".join(f"{name.lower()} = {minio[name]}\n" for name in names)


def write(host, name, text):
    path = host.home / ".aws" / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())
    return str(path)


def refusal(host, *options):
    result = host.run("init", *options, check=False)
    assert result.returncode != 0
    assert len(result.stderr.splitlines()) == 1
    return result.stderr


def use_container(host, service):
    host.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{service.url}/keys"
    host.env["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"] = write(host, "token", f"{PASS}\n")


def test_no_keys(host, service):
    assert "no AWS credentials" in refusal(host)
    assert service.requests == []


def test_wrong_secret(host, minio):
    host.env |= {"AWS_ACCESS_KEY_ID": minio["AWS_ACCESS_KEY_ID"], "AWS_SECRET_ACCESS_KEY": "hush"}
    message = refusal(host)
    assert "check the secret key" in message
    assert "hush" not in message


def use_session(host, issued, ending=""):
    host.env |= {
        "AWS_ACCESS_KEY_ID": issued["AccessKeyId"] + ending,
        "AWS_SECRET_ACCESS_KEY": issued["SecretAccessKey"] + ending,
        "AWS_SESSION_TOKEN": issued["SessionToken"] + ending,
    }


def test_session_token_from_a_windows_env_file(host, service):
    use_session(host, service.issue(), ending="\r")
    assert host.init().json("list") == []


def test_documented_policy_is_enough(host, service):
    policy = (ROOT / "docs/stores.md").read_text().split("```")[1].removeprefix("json")
    path = host.url.removeprefix("s3://")
    policy = policy.replace("bucket/prod", path).replace(":::bucket", f":::{path.split('/')[0]}")
    use_session(host, service.issue(Policy=policy))
    host.init().run("save", "--as", "file", "-", "one", input="data")
    host.run("compact")
    assert host.other_host().run("cat", "one/file").stdout == "data"
    assert "AccessDenied" in refusal(host, "--repo", f"{host.url}-other")


def test_profiles(host, keys):
    write(host, "credentials", f"\ufeff[work]\n{keys}".replace("\n", " \r\n"))
    write(host, "config", f"[profile work]\nendpoint_url = {host.env['AWS_ENDPOINT_URL']}/\n")
    host.env["AWS_PROFILE"] = "wrok"
    assert "no profile 'wrok'" in refusal(host)

    host.env |= {"AWS_PROFILE": "work", "AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
    assert "InvalidAccessKeyId" in refusal(host)
    host.run("init", "--s3-profile", "work")


def test_credential_process(host, service):
    output = write(host, "the output", json.dumps({"Version": 1} | service.issue()))
    write(host, "config", "[default]\ncredential_process = false\n")
    assert "credential_process" in refusal(host)
    write(host, "config", f"[default]\ncredential_process = cat {shlex.quote(output)}\n")
    host.init()


def test_credential_process_does_not_get_the_password(host, service):
    output = write(host, "output", json.dumps({"Version": 1} | service.issue()))
    write(host, "config", f"[default]\ncredential_process = sh -c 'env >~/seen; cat {output}'\n")
    host.run("init", "--encrypt", env={"CKPTFS_PASSWORD": "correct horse"})
    seen = (host.home / "seen").read_text()
    assert "AWS_ENDPOINT_URL" in seen
    assert "correct horse" not in seen


def test_assumed_role(host, keys, minio):
    write(host, "credentials", f"[base]\n{keys}")
    write(host, "config", f"[default]\nrole_arn = {ROLE}\nsource_profile = default\n")
    assert "circles" in refusal(host)

    write(host, "config", f"[default]\nrole_arn = {ROLE}\nsource_profile = base\n")
    with Proxy(minio["AWS_ENDPOINT_URL"]) as proxy:
        host.env |= {"AWS_ENDPOINT_URL": proxy.url, "AWS_ENDPOINT_URL_STS": proxy.url}
        host.init()
    assert all("x-amz-security-token" in request.headers for request in proxy.requests[1:])


def test_web_identity(host, service):
    host.env |= {"AWS_ROLE_ARN": ROLE, "AWS_WEB_IDENTITY_TOKEN_FILE": str(host.home / ".aws/token")}
    assert "cannot read" in refusal(host)
    write(host, "token", "stale")
    assert f"cannot assume the role {ROLE}" in refusal(host)
    write(host, "token", f"{PASS}\r\n")
    host.init()
    assert service.requests == ["POST /"] * 2


def test_container(host, service):
    use_container(host, service)
    host.init()
    assert service.requests == ["GET /keys"]


def test_container_token_is_not_sent_in_the_clear_to_any_host(host, service):
    use_container(host, service)
    elsewhere = service.url.replace("127.0.0.1", "agent.localhost")
    host.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = elsewhere
    assert "must use https" in refusal(host)
    assert service.requests == []


def test_instance_role(host, service):
    write(host, "config", "[default]\ncredential_source = Ec2InstanceMetadata\n")
    assert "AWS_EC2_METADATA_DISABLED" in refusal(host)
    assert service.requests == []
    host.run("init", "--s3-instance-role")
    assert service.requests[0] == "PUT /latest/api/token"


@pytest.mark.parametrize("announce", [True, False], ids=["announced", "unannounced"])
def test_mount_outlives_its_keys(host, service, minio, announce):
    use_container(host, service)
    host.init()
    service.lifetime, service.announce = 2, announce
    written = []

    def write_and_count_keys():
        written.append(f"file-{len(written)}")
        (mount.path / written[-1]).write_text(written[-1])
        return len(service.expiries) > 3

    with Proxy(minio["AWS_ENDPOINT_URL"]) as proxy:
        proxy.intercept = service.refuse_expired
        host.env["AWS_ENDPOINT_URL"] = proxy.url
        with host.mount() as mount:
            wait_until(write_and_count_keys, "the keys to be renewed twice", interval=0.1)
    assert announce or any(request.status == 400 for request in proxy.requests)
    assert host.other_host(**minio | {"CKPTFS_REPO": host.url}).run("ls").stdout.split() == sorted(
        written
    )
