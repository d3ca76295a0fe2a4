"""One mount, as an ordinary filesystem whose changes survive the loss of its host."""

# These tests choose the moment at which a file is closed.
# ruff: noqa: SIM115

import errno
import mmap
import os
import stat
import time

import pytest

from mounts import after_losing, fails_with, read_uncached
from support import assert_same_tree, deps, run, wait_until
from trees import KIB, MIB, acl, make_tree, make_varied_tree, noise


@pytest.fixture
def mount(repo):
    with repo.mount() as mounted:
        yield mounted


def bytes_sent(mount):
    return mount.host.json("status", mount.path)["store"]["bytes_sent"]


@pytest.mark.sanitize
def test_a_saved_tree_reads_back_with_all_its_metadata(repo, tmp_path):
    source = make_varied_tree(tmp_path / "source")
    repo.run("save", source, "job/1")
    with repo.other_host().mount() as mount:
        assert_same_tree(source, mount.path / "job/1")
        assert (mount.path / "job/1/linked").stat().st_nlink == 3
        run("cp", "-a", mount.path / "job/1", tmp_path / "copy")
    assert_same_tree(source, tmp_path / "copy")


@pytest.mark.sanitize
def test_a_tree_copied_in_keeps_all_its_metadata(repo, tmp_path):
    source = make_varied_tree(tmp_path / "source")
    with repo.mount("async") as mount:
        run("cp", "-a", source, mount.path / "1.tmp")
        assert_same_tree(source, mount.path / "1.tmp")
        (mount.path / "1.tmp").rename(mount.path / "1")
        assert_same_tree(source, mount.path / "1")
    with repo.other_host().mount() as mount:
        assert_same_tree(source, mount.path / "1")


def fsync_and_keep_open(top):
    file = open(top / "old", "r+b", buffering=0)
    file.write(b"new")
    os.fsync(file.fileno())
    return file


DURABLE_CALLS = {
    "close": lambda top: (top / "new").write_bytes(b"x"),
    "touch": lambda top: os.close(os.open(top / "new", os.O_WRONLY | os.O_CREAT)),
    "fsync": fsync_and_keep_open,
    "excl": lambda top: open(top / "new", "xb"),
    "truncate": lambda top: os.truncate(top / "old", 1),
    "mkdir": lambda top: (top / "new").mkdir(),
    "rename": lambda top: (top / "old").rename(top / "new"),
    "link": lambda top: os.link(top / "old", top / "new"),
    "symlink": lambda top: os.symlink("old", top / "new"),
    "unlink": lambda top: (top / "old").unlink(),
    "rmdir": lambda top: (top / "hollow").rmdir(),
}


@pytest.mark.parametrize("call", DURABLE_CALLS)
def test_a_call_that_returned_survives_the_host(mount, tmp_path, call):
    for top in (tmp_path, mount.path / "d"):
        (make_tree(top, {"old": b"old"}) / "hollow").mkdir()
    results = [DURABLE_CALLS[call](top) for top in (tmp_path, mount.path / "d")]
    with after_losing(mount) as top:
        assert_same_tree(tmp_path, top / "d", ignore={"mtime", "mode"})
    for result in results:
        if hasattr(result, "close"):
            try:
                result.close()
            except OSError as error:
                assert error.errno == errno.ENOTCONN


def test_attributes_are_committed_unasked(mount):
    path = mount.path / "f"
    path.write_bytes(b"x")
    path.chmod(0o604)
    os.utime(path, ns=(1, 1_234_567_891))
    os.setxattr(path, "user.k", b"v")
    wait_until(lambda: not mount.host.json("status", mount.path)["pending_changes"], "a commit")
    with after_losing(mount) as top:
        status = (top / "f").stat()
        assert (status.st_mode, status.st_mtime_ns) == (stat.S_IFREG | 0o604, 1_234_567_891)
        assert os.getxattr(top / "f", "user.k") == b"v"


def test_an_async_mount_loses_only_a_suffix(repo):
    with repo.mount("async") as mount:
        for number in range(300):
            with open(mount.path / f"{number:03}", "wb") as file:
                file.write(noise(100, number))
                if number == 100:
                    file.flush()
                    os.fsync(file.fileno())
        assert repo.json("status", mount.path)["commits"] < 100
        with after_losing(mount) as top:
            names = sorted(os.listdir(top))
            assert names == [f"{number:03}" for number in range(max(len(names), 101))]
            for name in names[: max(len(names) - 1, 101)]:
                assert (top / name).read_bytes() == noise(100, int(name))


def test_umount_commits_what_an_async_mount_has_queued(repo):
    with repo.mount("async") as mount:
        make_tree(mount.path, {"d/f": b"queued"})
        assert read_uncached(mount.path / "d/f") == b"queued"
        (mount.path / "d/g").write_bytes(b"last")
    assert repo.other_host().run("cat", "d/g").stdout == "last"


@pytest.mark.sanitize
def test_a_writer_may_go_back_into_what_was_streamed(mount):
    data = bytearray(noise(12 * MIB))
    with open(mount.path / "f", "w+b", buffering=0) as file:
        file.write(data)
        os.lseek(file.fileno(), 0, os.SEEK_HOLE)  # hands the kernel's pages to the daemon
        assert os.pread(file.fileno(), 100, MIB) == data[MIB : MIB + 100]
        os.pwrite(file.fileno(), b"header", 0)
        data[:6] = b"header"
        os.pwrite(file.fileno(), noise(2 * MIB, 1), len(data))
        data += noise(2 * MIB, 1)
    with after_losing(mount) as top:
        assert (top / "f").read_bytes() == data


def test_a_small_change_or_a_copy_sends_little(mount):
    data = bytearray(noise(16 * MIB))
    (mount.path / "f").write_bytes(data)
    before = bytes_sent(mount)
    with open(mount.path / "f", "r+b") as file:
        file.seek(5 * MIB)
        file.write(b"changed")
        file.seek(0, os.SEEK_END)
        file.write(b"appended")
    data[5 * MIB : 5 * MIB + 7] = b"changed"
    read = mount.host.json("status", mount.path)["bytes_from_cache"]
    run("cp", mount.path / "f", mount.path / "copy")
    assert mount.host.json("status", mount.path)["bytes_from_cache"] - read < MIB
    assert bytes_sent(mount) - before < MIB
    with after_losing(mount) as top:
        assert (top / "f").read_bytes() == (top / "copy").read_bytes() == data + b"appended"


def test_a_long_append_and_scattered_writes(mount):
    data = bytearray(noise(100_001))
    (mount.path / "f").write_bytes(data)
    with open(mount.path / "f", "ab") as file:
        file.write(noise(MIB, 1) * 48)
    data += noise(MIB, 1) * 48
    with open(mount.path / "f", "r+b", buffering=0) as file:
        for offset in range(400 * MIB, 0, -10 * MIB):
            os.pwrite(file.fileno(), noise(MIB, 2), offset)
    data += bytes(401 * MIB - len(data))
    for offset in range(400 * MIB, 0, -10 * MIB):
        data[offset : offset + MIB] = noise(MIB, 2)
    with after_losing(mount) as top, open(top / "f", "rb") as file:
        assert os.fstat(file.fileno()).st_size == len(data)
        for offset in range(0, len(data), 5 * MIB):
            assert os.pread(file.fileno(), 2 * MIB, offset) == data[offset : offset + 2 * MIB]


def test_a_file_that_shrank_while_open_keeps_its_size(mount):
    with open(mount.path / "f", "w+b", buffering=0) as file:
        os.pwrite(file.fileno(), b"a" * 31 * MIB, 40 * MIB)
        os.lseek(file.fileno(), 0, os.SEEK_DATA)  # hands the kernel's pages to the daemon
        file.truncate(50 * MIB)
        os.pwrite(file.fileno(), b"b" * (22 * MIB + 4096), 17 * MIB)
    with after_losing(mount) as top:
        assert (top / "f").stat().st_size == 50 * MIB


def test_holes_are_kept_and_found(mount):
    def check(fd):
        assert os.lseek(fd, 0, os.SEEK_HOLE) == 0
        assert os.lseek(fd, 0, os.SEEK_DATA) == 1 << 40
        assert os.lseek(fd, 1 << 40, os.SEEK_HOLE) == (1 << 40) + 64 * KIB
        with fails_with(errno.ENXIO):
            os.lseek(fd, (1 << 40) + MIB, os.SEEK_DATA)
        assert os.pread(fd, 4, (1 << 40) - 2) == b"\0\0xx"

    with open(mount.path / "f", "w+b", buffering=0) as file:
        os.pwrite(file.fileno(), b"x" * 64 * KIB, 1 << 40)
        os.posix_fallocate(file.fileno(), 0, 2 << 40)
        check(file.fileno())
        with fails_with(errno.EFBIG):
            file.truncate(1 << 60)
    with after_losing(mount) as top, open(top / "f", "rb") as file:
        assert os.fstat(file.fileno()).st_size == 2 << 40
        check(file.fileno())


def test_writes_through_a_mapping_after_close(repo):
    with repo.mount() as mount:
        with open(mount.path / "f", "w+b") as file:
            file.truncate(8192)
            mapping = mmap.mmap(file.fileno(), 8192)
        mapping[5000:5004] = b"late"
        mapping.close()
    assert repo.other_host().run("cat", "f").stdout == "\0" * 5000 + "late" + "\0" * 3188


@pytest.mark.sanitize
def test_rename_and_unlink_while_open(mount):
    make_tree(mount.path, {"d/gone": b"kept", "target": b"replaced"})
    with open(mount.path / "d/f", "wb") as moving, open(mount.path / "d/gone", "r+b") as gone:
        moving.write(b"moved")
        (mount.path / "d").rename(mount.path / "e")
        (mount.path / "e/f").rename(mount.path / "target")
        (mount.path / "e/gone").unlink()
        (mount.path / "e/gone").write_bytes(b"another")
        os.pwrite(gone.fileno(), b"K", 0)
        os.fsync(gone.fileno())
        os.fchmod(gone.fileno(), 0o600)
        assert read_uncached(f"/proc/self/fd/{gone.fileno()}") == b"Kept"
        assert os.fstat(gone.fileno()).st_nlink == 0
        assert os.fstat(gone.fileno()).st_ino != (mount.path / "e/gone").stat().st_ino
    with after_losing(mount) as top:
        assert (top / "target").read_bytes() == b"moved"
        assert (top / "e/gone").read_bytes() == b"another"


def test_inode_numbers_are_unique_and_follow_renames(mount):
    def numbers():
        return {str(p.relative_to(mount.path)): p.stat().st_ino for p in mount.path.rglob("*")}

    make_tree(mount.path, {"a.tmp/f": b"1", "g": b"2"})
    first = numbers()
    (mount.path / "a.tmp").rename(mount.path / "a")
    (mount.path / "g").rename(mount.path / "h")
    make_tree(mount.path, {"a.tmp/f": b"3", "g": b"4"})
    second = numbers()
    assert [second[n] for n in ("a", "a/f", "h")] == [first[n] for n in ("a.tmp", "a.tmp/f", "g")]
    assert len(set(second.values())) == len(second)
    assert {e.name: e.inode() for e in os.scandir(mount.path)}.items() <= second.items()
    # Remounting in place makes the kernel forget all that is not in use.
    if os.geteuid() == 0:
        run("mount", "-i", "-o", "remount", mount.path)
        wait_until(lambda: mount.host.json("status", mount.path)["inodes"] == 1, "the forgetting")
        assert numbers() == second


def test_links_in_different_checkpoints_never_share_a_number(repo, tmp_path):
    source = make_tree(tmp_path / "source", {"a": b"x"})
    os.link(source / "a", source / "b")
    for name in ("1", "2"):
        repo.run("save", source, name)
    with repo.mount() as mount:
        numbers = [(mount.path / name).stat().st_ino for name in ("1/a", "1/b", "2/a", "2/b")]
    assert numbers[0] == numbers[1] != numbers[2] == numbers[3]


def test_hard_links_cannot_come_to_differ(mount):
    a, b = mount.path / "a", mount.path / "b"
    a.write_bytes(b"shared")
    os.link(a, b)
    for path in (a, b):
        with fails_with(errno.EPERM):
            path.write_bytes(b"other")
        with fails_with(errno.EPERM):
            os.truncate(path, 1)
    (mount.path / "new").write_bytes(b"new")
    (mount.path / "new").rename(a)
    assert (a.read_bytes(), b.read_bytes()) == (b"new", b"shared")
    b.write_bytes(b"alone again")


def test_a_link_sees_what_an_open_file_was_given(mount):
    with open(mount.path / "a", "wb", buffering=0) as file:
        file.write(b"unsaved")
        os.link(mount.path / "a", mount.path / "b")
    assert (mount.path / "b").read_bytes() == b"unsaved"


def test_an_acl_and_the_mode_agree(mount, tmp_path):
    for top in (tmp_path, mount.path):
        (top / "f").touch()
        os.setxattr(top / "f", "system.posix_acl_access", acl(7))
        assert stat.S_IMODE((top / "f").stat().st_mode) == 0o640
        (top / "f").chmod(0o711)
    assert_same_tree(tmp_path, mount.path, ignore={"mtime", "mode"})


def test_a_large_directory_lists_whole_while_it_is_emptied(repo):
    with repo.mount("async") as mount:
        names = {f"{number:05}-{'n' * 100}" for number in range(1500)}
        make_tree(mount.path / "d", dict.fromkeys(names, b""))
        seen = []
        for entry in os.scandir(mount.path / "d"):
            seen.append(entry.name)
            os.unlink(entry)
        assert sorted(seen) == sorted(names)
        (mount.path / "d").rmdir()


def test_bad_calls_get_the_usual_errors(mount):
    make_tree(mount.path, {"d/f": b"", "e/f": b""})
    with fails_with(errno.ENAMETOOLONG):
        (mount.path / ("n" * 256)).touch()
    with fails_with(errno.ENOTEMPTY):
        (mount.path / "d").rmdir()
    with fails_with(errno.ENOTEMPTY):
        (mount.path / "d").rename(mount.path / "e")
    with fails_with(errno.ENODATA):
        os.removexattr(mount.path / "d", "user.absent")


def test_statfs_counts_the_repository(mount):
    def used():
        space = os.statvfs(mount.path)
        assert space.f_bavail > 0
        return (space.f_blocks - space.f_bfree) * space.f_frsize

    (mount.path / "f").write_bytes(noise(4 * MIB))
    assert 4 * MIB <= used() < 5 * MIB


def test_directory_times_follow_their_contents(mount):
    (mount.path / "d").mkdir()
    before = time.time_ns()
    (mount.path / "d/f").touch()
    assert (mount.path / "d").stat().st_mtime_ns >= before


@pytest.mark.parametrize(
    "job",
    [
        "--rw=write --bs=20k",
        "--rw=randwrite --bs=4k --fsync=512",
        "--rw=randwrite --bs=64k --direct=1",
        "--rw=randwrite --bs=4k --ioengine=mmap",
    ],
)
def test_fio_verifies(mount, job):
    deps("deps_apt", "fio")
    fio = ["fio", "--name=job", "--size=12m", "--verify=crc32c", "--verify_state_save=0"]
    run(*fio, *job.split(), f"--directory={mount.path}")
    with after_losing(mount) as top:
        run(*fio, *job.split(), f"--directory={top}", "--verify_only")
