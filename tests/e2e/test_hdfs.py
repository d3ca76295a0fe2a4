"""What is particular to HDFS: syncing, users, safe mode, failover and Kerberos."""

import concurrent.futures
import json
import os
import threading
import urllib.parse

from proxy import Proxy, Reply
from support import run, wait_until


def curl(*arguments, env=None):
    return run("curl", "-fsS", "--noproxy", "*", *arguments, env=env).stdout


def control(host, action):
    return curl(f"{host.env['HDFS_CONTROL']}/{action}")


def webhdfs(host, query, *options):
    url = urllib.parse.urlsplit(host.url)
    scheme = "https" if url.scheme == "swebhdfs" else "http"
    address = f"{scheme}://{url.netloc}/webhdfs/v1{url.path}?{query}"
    return json.loads(curl("-H", "X-XSRF-HEADER: 1", *options, address, env=host.env))


def save(host, name, *options, **keywords):
    return host.run("save", *options, "--as", "file", "-", name, input=name, **keywords)


def write_through(host, disturbances):
    """Writes to a mount during each disturbance and after it. No write may fail or be lost."""
    written, done = {}, threading.Event()

    def write(directory):
        while not done.is_set():
            name, data = f"file-{len(written)}", os.urandom(100_000)
            (directory / name).write_bytes(data)
            written[name] = data

    def await_writes():
        goal = len(written) + 3
        wait_until(lambda: writer.done() or len(written) >= goal, "the writer to go on")

    with host.mount() as mount, concurrent.futures.ThreadPoolExecutor() as threads:
        writer = threads.submit(write, mount.path)
        try:
            for disturbance in disturbances:
                await_writes()
                control(host, disturbance)
            await_writes()
        finally:
            done.set()
        writer.result()
    with host.other_host().mount() as mount:
        assert {path.name: path.read_bytes() for path in mount.path.iterdir()} == written


def test_writes_are_synced(new_host, hdfs):
    host = new_host(hdfs).init()
    before = int(control(host, "count-syncs"))
    save(host, "one")
    assert int(control(host, "count-syncs")) > before


def test_repository_is_private_to_its_user(new_host, hdfs):
    host = new_host(
        hdfs
        | {"HADOOP_USER_NAME": "alice", "CKPTFS_REPO": hdfs["CKPTFS_REPO"].removesuffix("/repo")}
    )
    host.init()
    status = webhdfs(host, "op=GETFILESTATUS&user.name=alice")["FileStatus"]
    assert (status["owner"], status["permission"]) == ("alice", "700")
    assert "Permission denied: user=bob" in host.run("list", "--hdfs-user=bob", check=False).stderr


def test_server_that_is_not_webhdfs(new_host, hdfs):
    host = new_host({"CKPTFS_REPO": hdfs["HDFS_CONTROL"].replace("http:", "webhdfs:")})
    assert "HTTP port" in host.run("list", check=False).stderr


def test_namenode_that_is_stopping_is_waited_for(new_host, hdfs):
    address = urllib.parse.urlsplit(hdfs["CKPTFS_REPO"]).netloc
    with Proxy(f"http://{address}") as proxy:
        url = hdfs["CKPTFS_REPO"].replace(address, proxy.url.removeprefix("http://"))
        host = new_host(hdfs | {"CKPTFS_REPO": url}).init()
        pages = [Reply(404, b"<h1>Not Found</h1>", {"content-type": "text/html"})] * 2
        proxy.intercept = lambda request: "op=RENAME" in request.target and pages and pages.pop()
        save(host, "one")
        assert not pages
        assert host.run("cat", "one/file").stdout == "one"


def test_safe_mode_and_failover(new_host, serve):
    host = new_host(serve("hdfs-ha")).init()
    control(host, "enter-safe-mode")
    assert "safe mode" in save(host, "early", "--retry-time=1s", check=False).stderr
    assert host.json("list") == []
    control(host, "leave-safe-mode")
    write_through(host, ["failover", "failover", "lose-active"])


def test_kerberos_and_tokens(new_host, serve):
    host = new_host(serve("hdfs-kerberos")).init()
    write_through(host, ["revoke-tokens"])

    login = ("--negotiate", "-u", ":", "--cacert", host.env["CKPTFS_CA_BUNDLE"])
    token = webhdfs(host, "op=GETDELEGATIONTOKEN", *login)["Token"]["urlString"]
    guest = host.other_host(KRB5CCNAME=f"FILE:{host.home}/no-tickets")
    assert "kinit" in guest.run("list", check=False).stderr

    (guest.home / "token").write_text(f"{token}\r\n")
    guest.env["CKPTFS_HDFS_TOKEN_FILE"] = str(guest.home / "token")
    save(guest, "one")
    assert host.run("cat", "one/file").stdout == "one"

    control(host, "revoke-tokens")
    refused = guest.run("list", check=False)
    assert refused.returncode != 0
    assert "token" in refused.stderr
    assert token not in refused.stderr
