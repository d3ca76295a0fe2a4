"""`ckptfs copy` between repositories."""

import pytest

from support import TIMEOUT, assert_same_tree, wait_until
from trees import (
    KIB,
    MIB,
    make_tree,
    make_varied_tree,
    names_of,
    noise,
    packs_of,
    refusal,
    restored,
)


def to(host):
    key = host.env.get("CKPTFS_KEY_FILE")
    return ("--to", host.url, *(["--to-key-file", key] if key else []))


def history(host):
    fields = ("name", "state", "sealed_at", "duration_ms", "files", "full_bytes")
    return [[checkpoint[field] for field in fields] for checkpoint in host.json("list")]


@pytest.mark.sanitize
@pytest.mark.parametrize("encrypted", [(False, False), (False, True), (True, False), (True, True)])
def test_copies_everything_and_then_only_what_is_missing(new_host, tmp_path, encrypted):
    origin, target = (new_host().init(encrypt) for encrypt in encrypted)
    source = make_varied_tree(tmp_path / "source")
    origin.run("save", source, "job/b")
    origin.run("copy", "job/b", *to(target))
    assert_same_tree(source, restored(target, "job/b"))

    (source / "new").write_bytes(noise(100 * KIB, 5))
    origin.run("save", source, "job/a")
    origin.run("cache", "clear")
    received = origin.stats("copy", "job", *to(target))["bytes_received"]
    assert received < MIB
    assert target.json("list")[-1]["uploaded_bytes"] < 120 * KIB
    assert history(target) == history(origin)
    assert_same_tree(source, restored(target, "job/@latest"))

    again = origin.other_host().json("copy", "/", *to(target))
    assert (again["copied"], again["present"], again["uploaded_bytes"]) == (0, 2, 0)


def test_an_older_checkpoint_copied_later_does_not_become_the_latest(repo, new_host):
    target = new_host().init()
    for name in ("job/1", "job/2"):
        repo.run("save", "--as", "f", "-", name, input=name)
    repo.run("copy", "job/2", "job/1", *to(target))
    assert target.run("cat", "job/@latest/f").stdout == "job/2"


def test_from_hdfs_to_encrypted_s3(new_host, hdfs, minio, tmp_path):
    origin, target = new_host(hdfs).init(), new_host(minio).init(encrypt=True)
    source = make_tree(tmp_path / "source", {"a": noise(3 * MIB), "d/b": b"b"})
    origin.run("save", source, "x")
    origin.other_host(**minio | {"CKPTFS_REPO": origin.url}).run("copy", "x", *to(target))
    assert_same_tree(source, restored(target, "x"))


def test_a_killed_copy_shows_nothing_and_a_rerun_completes(repo, new_host, tmp_path):
    target = new_host().init()
    source = make_tree(tmp_path / "source", {str(i): noise(8 * MIB, i) for i in range(8)})
    repo.run("save", source, "x")
    copy = repo.popen("copy", "--limit-upload=32M", "--uploads=1", "x", *to(target))
    wait_until(lambda: packs_of(target), "the first pack")
    copy.kill()
    copy.wait(TIMEOUT)
    assert names_of(target) == []
    repo.run("copy", "x", *to(target))
    assert_same_tree(source, restored(target, "x"))


def test_a_flink_checkpoint_takes_its_shared_files_along(repo, new_host):
    target = new_host().init()
    with repo.mount() as mount:
        for number in (1, 2):
            pending = f"chk-{number}/._metadata.inprogress.123e4567-e89b-12d3-a456-426614174000"
            job = make_tree(mount.path / "job", {f"shared/{number}": noise(KIB), pending: b"m"})
            (job / pending).rename(job / f"chk-{number}/_metadata")
            repo.run("copy", f"job/chk-{number}", *to(target))
    assert target.run("ls", "job/shared").stdout.split() == ["1", "2"]
    assert target.run("cat", "job/@latest/_metadata").stdout == "m"


def test_refusals(repo, new_host):
    target, encrypted = new_host().init(), new_host().init(encrypt=True)
    repo.run("save", "--as", "f", "-", "x", input="ours")
    target.run("save", "--as", "f", "-", "x", input="theirs")
    assert "exists" in refusal(repo, "copy", "x", *to(target))
    assert target.run("cat", "x/f").stdout == "theirs"
    assert "not a checkpoint" in refusal(repo, "copy", "x/f", *to(target))
    assert "absent" in refusal(repo, "copy", "absent", *to(target))
    assert "--to" in refusal(repo, "copy", "x")
    assert "--to" in refusal(repo, "copy", "x", *to(new_host()))
    assert "--to-key-file" in refusal(repo, "copy", "x", "--to", encrypted.url)
