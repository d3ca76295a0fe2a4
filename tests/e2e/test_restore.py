"""`ckptfs restore` and `cat`."""

import os
import shutil
import signal
import subprocess

import pytest

from support import TIMEOUT, assert_same_tree, describe_tree, run, wait_until
from trees import (
    KIB,
    MIB,
    UNPRIVILEGED,
    acl,
    flip_bytes,
    make_tree,
    make_varied_tree,
    need_root,
    noise,
    packs_of,
    refusal,
    restored,
)


@pytest.fixture
def source(repo, tmp_path):
    """Saved as `x`."""
    files = {"big": noise(6 * MIB), "d/a": b"a", "d/e/b": noise(KIB), "locked/c": b"c"}
    source = make_tree(tmp_path / "source", files)
    (source / "locked").chmod(0o555)
    repo.run("save", source, "x")
    return source


@pytest.fixture
def out(tmp_path):
    return make_tree(tmp_path / "out", {})


def test_destinations(repo, source, out):
    (out / "empty").mkdir()
    (out / "target").mkdir()
    (out / "link").symlink_to("target")
    for destination in ("new", "empty", "slash/", "link", "with/new/parents"):
        repo.run("restore", "--sync", "x", destination, cwd=out)
        assert_same_tree(source, out / destination)
    assert sorted(os.listdir(out)) == ["empty", "link", "new", "slash", "target", "with"]


def test_a_part_of_a_checkpoint(repo, source, out):
    repo.run("restore", "x/d", out / "d")
    repo.run("restore", "x/d/a", out / "renamed")
    repo.run("restore", "x/big", out)
    assert_same_tree(source / "d", out / "d")
    assert (out / "renamed").read_bytes() == b"a"
    assert (out / "big").read_bytes() == (source / "big").read_bytes()


def test_the_working_directory_is_filled_and_not_replaced(repo, source, out):
    inode = out.stat().st_ino
    repo.wrapper = UNPRIVILEGED
    repo.run("restore", "x", ".", cwd=out)
    assert out.stat().st_ino == inode
    assert_same_tree(source, out)


def test_never_overwrites_unasked(repo, source, out):
    make_tree(out, {"full/mine": b"mine", "file": b"mine", "big": b"mine"})
    (out / "dangling").symlink_to("nowhere")
    before = describe_tree(out)
    for name, destination in [
        ("x", "full"),
        ("x", "file"),
        ("x", "dangling"),
        ("x/big", "file"),
        ("x/big", "dangling"),
        ("x/big", "."),
    ]:
        assert "exists" in refusal(repo, "restore", name, out / destination)
    assert describe_tree(out) == before


def test_overwrite(repo, source, out):
    make_tree(out, {"full/d/mine": b"mine", "file": b"mine"})
    repo.run("restore", "--overwrite", "x", out / "full")
    repo.run("restore", "--overwrite", "x/d/a", out / "file")
    assert_same_tree(source, out / "full")
    assert (out / "file").read_bytes() == b"a"
    assert sorted(os.listdir(out)) == ["file", "full"]


@pytest.mark.parametrize("option", ["--update", "--overwrite"])
def test_never_removes_the_repository_or_the_cache(repo, source, option):
    for destination in (repo.url, repo.home):
        assert "repository or its cache" in refusal(repo, "restore", option, "x", destination)
    assert_same_tree(source, restored(repo, "x"))


@pytest.mark.parametrize("option", ["--update", "--overwrite"])
def test_never_replaces_a_part_of_the_repository(repo, source, out, option):
    (out / "link").symlink_to(repo.url)
    for name, part in [("x", "log"), ("x", "packs"), ("x/d/a", "config")]:
        said = refusal(repo, "restore", option, name, out / "link" / part)
        assert "inside the repository" in said
    assert_same_tree(source, restored(repo.other_host(), "x"))


def test_checkpoints_restored_together_share_no_file(repo, tmp_path):
    source = make_tree(tmp_path / "source", {"a": b"same"})
    os.link(source / "a", source / "b")
    repo.run("save", source, "job/1")
    os.utime(source / "a", (1000, 1000))
    repo.run("save", source, "job/2")
    copy = restored(repo, "job")
    assert_same_tree(source, copy / "2")
    assert [(copy / name).stat().st_nlink for name in ("1/a", "2/a")] == [2, 2]


@pytest.mark.sanitize
def test_damage_leaves_nothing_behind(repo, source, out):
    flip_bytes(max(packs_of(repo), key=os.path.getsize), [MIB])
    host = repo.other_host()
    host.wrapper = UNPRIVILEGED
    for name, destination in [("x", "new/parent"), ("x/big", "file"), ("x", ".")]:
        assert "x/big" in refusal(host, "restore", name, destination, cwd=out)
        assert os.listdir(out) == []
    result = host.run("cat", "x/big", check=False, text=False)
    assert result.returncode == 1
    assert (source / "big").read_bytes().startswith(result.stdout)


def test_a_full_disk_leaves_nothing_behind(repo, source, out):
    need_root()
    script = 'mount -t tmpfs -o size=2m none "$1" && { "$0" restore x "$1"; ls -A "$1"; }'
    result = repo.execute("unshare", "-m", "sh", "-c", script, repo.program, out)
    assert "No space left" in result.stderr
    assert result.stdout == ""


def test_a_new_volume_is_filled(repo, source, out):
    need_root()
    script = """mount -t tmpfs none "$1" && mkdir "$1/lost+found" && "$0" restore x "$1" &&
                "$0" restore --update x "$1" && diff -r "$2" "$1" """
    result = repo.execute(
        "unshare", "-m", "sh", "-c", script, repo.program, out, source, check=False
    )
    assert result.stdout.splitlines()[-1] == f"Only in {out}: lost+found"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_restore_never_shows_and_is_cleared(repo, source, out, number):
    restore = repo.other_host().popen("restore", "--limit-download=3M", "x", out / "copy")
    wait_until(lambda: os.listdir(out), "the restore to begin")
    restore.send_signal(number)
    assert restore.wait(TIMEOUT) != 0
    assert not (out / "copy").exists()
    assert number == signal.SIGKILL or os.listdir(out) == []
    repo.run("restore", "x", out / "copy")
    assert os.listdir(out) == ["copy"]


def test_an_ordinary_user_gets_all_but_the_owners(repo, tmp_path):
    need_root()
    source = make_varied_tree(tmp_path / "source")
    repo.run("save", source, "x")
    repo.wrapper = UNPRIVILEGED
    result = repo.run("restore", "x", tmp_path / "copy")
    assert "2 files could not be given" in result.stderr
    assert "1 device file" in result.stderr
    (source / "null").unlink()
    (source / "setuid").chmod(0o755)
    os.utime(source, ns=(0, (tmp_path / "copy").stat().st_mtime_ns))
    assert_same_tree(source, tmp_path / "copy", ignore=["owner"])


def test_nothing_is_inherited_from_the_parent(repo, source, out):
    os.setxattr(out, "system.posix_acl_default", acl(1234))
    out.chmod(0o2755)
    repo.run("restore", "x", out / "copy", umask=0o077)
    assert_same_tree(source, out / "copy")


def test_many_directories_and_links_need_few_descriptors(repo, tmp_path):
    source = make_tree(tmp_path / "source", {f"{i}/a": b"%d" % i for i in range(1500)})
    for directory in source.iterdir():
        os.link(directory / "a", directory / "b")
    repo.wrapper = ["prlimit", "--nofile=1024"]
    repo.run("save", source, "x")
    assert_same_tree(source, restored(repo, "x"))


def test_a_partial_checkpoint_is_refused_but_not_what_is_left_in_it(repo, source, out):
    with repo.mount() as mount:
        (mount.path / "x/d/a").unlink()
    for name in ("x", "/"):
        assert "partial" in refusal(repo, "restore", name, out / "copy")
    assert os.listdir(out) == []
    assert_same_tree(source / "d/e", restored(repo, "x/d/e"))


@pytest.mark.sanitize
def test_update_reaches_the_state_from_any_other(repo, tmp_path):
    source = make_varied_tree(tmp_path / "source")
    repo.run("save", source, "x")
    copy = restored(repo, "x")
    assert repo.json("restore", "--update", "x", copy)["written_bytes"] == 0
    assert_same_tree(source, copy)

    shutil.rmtree(copy / "names")
    for name in ("empty", "symlink", "linked-too"):
        (copy / name).unlink()
    make_tree(copy, {"names": b"file", "empty/d/f": b"", "symlink": b"", "linked-too": b"other"})
    make_tree(
        copy, {"extra/f": b"", "many/1/extra": b"", "text": b"short", "many/1/50": b"x" * 9999}
    )
    os.setxattr(copy / "large", "user.extra", b"")
    (copy / "large").chmod(0o600)
    flip_bytes(copy / "sparse", [MIB, 8 * MIB])
    (copy / "many/2/100").unlink()
    os.link(copy / "many/2/101", copy / "many/2/100")
    assert repo.json("restore", "--update", "x", copy)["removed"] == 2
    assert_same_tree(source, copy)


def test_update_writes_only_what_differs_whatever_the_times_say(repo, source):
    copy = restored(repo, "x")
    before = (copy / "big").stat()
    flip_bytes(copy / "big", [3 * MIB])
    os.utime(copy / "big", ns=(before.st_atime_ns, before.st_mtime_ns))
    host = repo.other_host()
    host.wrapper = UNPRIVILEGED
    report = host.json("restore", "--update", "x", copy)
    assert 0 < report["written_bytes"] == report["store_bytes"] <= 256 * KIB
    assert_same_tree(source, copy)


def test_update_does_not_write_through_links(repo, source, out, tmp_path):
    outside = make_tree(tmp_path / "outside", {"a": b"mine", "big": b"mine", "c": b"mine"})
    (out / "d").symlink_to(outside)
    (out / "extra").symlink_to(outside)
    os.link(outside / "big", out / "big")
    (make_tree(out / "locked", {}) / "c").symlink_to(outside / "c")
    before = describe_tree(outside)
    repo.run("restore", "--update", "x", out)
    assert describe_tree(outside) == before
    assert_same_tree(source, out)


def test_cat(repo, tmp_path):
    source = make_varied_tree(tmp_path / "source")
    repo.run("save", source, "x")
    for name in ("empty", "large", "sparse"):
        assert repo.run("cat", f"x/{name}", text=False).stdout == (source / name).read_bytes()
    for name, cause in {"many": "directory", "symlink": "symlink", "absent": "x/absent"}.items():
        assert cause in refusal(repo, "cat", f"x/{name}")
    with open("/dev/full", "w") as full:
        assert "No space" in refusal(repo, "cat", "x/large", stdout=full)


def test_cat_into_a_closed_pipe_says_nothing(repo, source):
    cat = repo.popen("cat", "x/big", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert run("head", "-c1", stdin=cat.stdout, text=False).stdout == noise(6 * MIB)[:1]
    cat.stdout.close()
    assert cat.stderr.read() == b""
    assert cat.wait(TIMEOUT) == 128 + signal.SIGPIPE
