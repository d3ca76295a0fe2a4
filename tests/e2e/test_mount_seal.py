"""Checkpoints in a mount: what seals them, and what may be done to them afterwards."""

import errno
import os
import uuid

import pytest

from mounts import after_losing, fails_with, states_of
from support import run
from trees import MIB, make_tree, noise, refusal

FLINK = f"._metadata.inprogress.{uuid.UUID(int=7, version=4)}"


@pytest.fixture
def mount(repo, tmp_path):
    repo.run("save", make_tree(tmp_path / "source", {"a": b"a", "d/b": b"b", "d/c": b"c"}), "job/1")
    with repo.mount() as mounted:
        yield mounted


@pytest.mark.parametrize(
    ("rules", "old", "new", "sealed"),
    [
        ((), "x.tmp", "x", "x"),
        ((), "x.tmp", "y.tmp", None),
        ((), "x", "y", None),
        ((), "x.orbax-checkpoint-tmp-17", "x", "x"),
        ((), f"x/{FLINK}", "x/_metadata", "x"),
        ((), "x/._metadata.Ab12Cd", "x/_metadata", None),
        ((), "x/f.tmp", "x/f", None),
        (("no-tmp",), "x.tmp", "x", None),
        (("none",), f"x/{FLINK}", "x/_metadata", None),
        (("suffix:.part*",), "x.part-1", "x", "x"),
        (("none", "marker:.metadata"), "x/.metadata.tmp", "x/.metadata", "x"),
    ],
)
def test_which_renames_seal(repo, rules, old, new, sealed):
    with repo.mount("async", *(f"seal-on={rule}" for rule in rules)) as mount:
        make_tree(mount.path, {old if "/" in old else f"{old}/f": b"state"})
        (mount.path / old).rename(mount.path / new)
        mount.kill()
    assert states_of(repo.other_host()) == ({sealed: "sealed"} if sealed else {})


def test_every_change_in_a_checkpoint_is_refused(mount):
    top = mount.path / "job/1"
    for change in (
        lambda: (top / "a").write_bytes(b"x"),
        lambda: os.truncate(top / "a", 0),
        lambda: (top / "d/new").touch(),
        lambda: (top / "new").mkdir(),
        lambda: (top / "a").rename(top / "z"),
        lambda: (top / "a").rename(mount.path / "z"),
        lambda: (top / "a").chmod(0o600),
        lambda: os.utime(top / "a", (1, 1)),
        lambda: os.setxattr(top / "d", "user.k", b"v"),
        lambda: os.symlink("a", top / "new"),
    ):
        with fails_with(errno.EROFS):
            change()
    run("sync", top, top / "a")
    top.rename(mount.path / "job/renamed")
    assert (mount.path / "job/renamed/d/b").read_bytes() == b"b"
    assert states_of(mount.host) == {"job/renamed": "sealed"}


def test_a_link_from_a_checkpoint_is_an_independent_copy(mount):
    os.link(mount.path / "job/1/a", mount.path / "copy")
    (mount.path / "copy").write_bytes(b"changed")
    assert (mount.path / "job/1/a").read_bytes() == b"a"
    assert states_of(mount.host) == {"job/1": "sealed"}


def test_sealing_waits_for_writers(mount):
    (mount.path / "x.tmp").mkdir()
    with open(mount.path / "x.tmp/f", "wb", buffering=0) as file:
        file.write(b"in the kernel")
        with fails_with(errno.EBUSY):
            (mount.path / "x.tmp").rename(mount.path / "x")
        assert "open for writing" in refusal(mount.host, "seal", mount.path / "x.tmp")
    (mount.path / "x.tmp").rename(mount.path / "x")
    with after_losing(mount) as top:
        assert (top / "x/f").read_bytes() == b"in the kernel"


def test_a_writer_beside_a_directory_does_not_delay_its_seal(mount):
    make_tree(mount.path, {"2/f": b"", "20/f": b""})
    with open(mount.path / "20/f", "wb"), open(mount.path / "2.log", "wb"):
        mount.host.run("seal", mount.path / "2")
    assert states_of(mount.host)["2"] == "sealed"


def test_sealing_never_swallows_a_history(mount):
    for directory in ("job", mount.path / "job"):
        assert "holds checkpoints" in refusal(mount.host, "seal", directory)
    (mount.path / "job").rename(mount.path / "job.tmp")
    (mount.path / "job.tmp").rename(mount.path / "job")
    assert states_of(mount.host) == {"job/1": "sealed"}
    (mount.path / "job/2.tmp").mkdir()


def test_what_was_sealed_under_a_temporary_name_is_part_of_the_checkpoint(mount):
    draft = mount.path / "job/2.orbax-checkpoint-tmp"
    make_tree(draft, {"state.orbax-checkpoint-tmp/f": b"part"})
    (draft / "state.orbax-checkpoint-tmp").rename(draft / "state")
    draft.rename(mount.path / "job/2")
    assert states_of(mount.host) == {"job/1": "sealed", "job/2": "sealed"}
    assert (mount.path / "job/2/state/f").read_bytes() == b"part"


def test_a_queued_write_that_fails_stops_the_seal_behind_it(repo):
    with repo.mount("async") as mount:
        (mount.path / "x.tmp").mkdir()
        with open(mount.path / "x.tmp/f", "w+b", buffering=0) as file:
            file.write(noise(4 * MIB))
            os.lseek(file.fileno(), 0, os.SEEK_HOLE)  # publishes the data under a hold
            repo.other_host().run("compact", "--keep-unfinished", "0s")
        with fails_with(errno.EIO):
            (mount.path / "x.tmp").rename(mount.path / "x")
        assert states_of(repo) == {}
        assert "x.tmp/f" in mount.umount(check=False).stderr


@pytest.mark.sanitize
def test_the_first_deletion_makes_a_checkpoint_partial(mount):
    top = mount.path / "job/1"
    assert sorted(os.listdir(top / "d")) == ["b", "c"]
    with open(top / "d/b", "rb") as reader:
        (top / "d/b").unlink()
        assert reader.read() == b"b"
    assert states_of(mount.host.other_host()) == {"job/1": "partial"}
    assert os.listdir(top / "d") == ["c"]
    (top / "d").chmod(0o700)
    with fails_with(errno.EROFS):
        (top / "d/b").touch()
    with fails_with(errno.EROFS):
        (top / "a").write_bytes(b"x")
    run("rm", "-rf", top)
    assert states_of(mount.host.other_host()) == {}
    mount.host.run("undelete", top)
    assert (top / "d/b").read_bytes() == b"b"


def test_a_pin_refuses_the_first_deletion(mount):
    mount.host.other_host().run("pin", "job/1")
    with fails_with(errno.EPERM):
        (mount.path / "job/1/d/b").unlink()
    assert (mount.path / "job/1/d/b").read_bytes() == b"b"
    mount.host.other_host().run("unpin", "job/1")
    (mount.path / "job/1/d/b").unlink()


def test_commands_and_the_mount_see_each_other_at_once(repo, tmp_path):
    with repo.mount("async") as mount:
        make_tree(mount.path / "job/1", {"f": b"queued"})
        repo.run("seal", mount.path / "job/1")
        assert repo.run("latest", mount.path / "job").stdout == f"{mount.path}/job/1\n"
        repo.run("clone", mount.path / "job/1", mount.path / "work")
        (mount.path / "work/f").write_bytes(b"cloned")
        assert (mount.path / "job/1/f").read_bytes() == b"queued"
        repo.run("forget", mount.path / "job/1")
        assert not (mount.path / "job/1").exists()
        repo.run("save", make_tree(tmp_path / "source", {"f": b"saved"}), mount.path / "job/1")
        assert (mount.path / "job/1/f").read_bytes() == b"saved"
