"""Two hosts with one repository mounted."""

# These tests choose the moment at which a file is closed.
# ruff: noqa: SIM115

import ctypes
import errno
import mmap
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mounts import fails_with, let_views_expire, states_of
from support import wait_until
from trees import make_tree


@pytest.fixture
def mounts(repo):
    with repo.mount() as first, repo.other_host().mount() as second:
        yield first, second


@pytest.fixture
def tops(mounts):
    return [mount.path for mount in mounts]


def race(*calls):
    """Starts the calls together, and returns each one's errno, or 0."""
    start = threading.Barrier(len(calls))

    def attempt(call):
        start.wait()
        try:
            call()
        except OSError as error:
            return error.errno
        return 0

    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(attempt, calls))


@pytest.mark.sanitize
def test_the_next_open_sees_what_is_durable(tops):
    a, b = tops
    for size in (0, 5, 3, 100_000, 1):
        assert not (b / f"new-{size}").exists()
        (a / f"new-{size}").touch()
        assert (b / f"new-{size}").exists()
        (a / "f").write_bytes(os.urandom(size))
        assert (b / "f").read_bytes() == (a / "f").read_bytes()
    (a / "f").unlink()
    with fails_with(errno.ENOENT):
        open(b / "f")


def test_listings_and_attributes_catch_up_within_a_second(tops):
    a, b = tops
    make_tree(a, {"d/f": b"1", "gone/f": b""})
    number = (b / "d/f").stat().st_ino
    assert (os.listdir(b / "d"), (b / "gone").is_dir()) == (["f"], True)
    make_tree(a, {"d/f": b"longer", "d/g": b""})
    (a / "gone").rename(a / "moved")
    let_views_expire()
    assert not (b / "gone").exists()
    assert ((b / "d/f").stat().st_size, (b / "d/f").stat().st_ino) == (6, number)
    assert sorted(os.listdir(b / "d")) == ["f", "g"]


def test_an_open_file_keeps_what_it_opened_and_the_last_close_wins(tops):
    a, b = tops
    (a / "f").write_bytes(b"first")
    with open(b / "f", "r+b", buffering=0) as old:
        (a / "f").write_bytes(b"the second")
        assert (b / "f").read_bytes() == b"the second"
        assert old.read() == b"first"
        (b / "f").rename(b / "g")
        old.write(b"!")
    assert (a / "g").read_bytes() == (b / "g").read_bytes() == b"first!"


def test_a_file_that_is_replaced_all_the_time_always_opens_whole(tops):
    a, b = tops
    (a / "f").write_bytes(b"\0")

    def replace():
        for number in range(1, 100):
            (a / "f").write_bytes(bytes([number]) * (number + 1))

    with ThreadPoolExecutor(1) as threads:
        writer = threads.submit(replace)
        while not writer.done():
            data = (b / "f").read_bytes()
            assert data == data[:1] * (data[0] + 1)
        writer.result()


def test_a_late_release_does_not_publish_the_next_writers_truncation(tops):
    a, b = tops
    (a / "f").write_bytes(b"old")
    # A mapping puts off the release. Python's own would keep a descriptor, and flush it.
    libc, size = ctypes.CDLL(None), ctypes.c_size_t(1)
    libc.mmap.restype = ctypes.c_void_p
    with open(a / "f", "r+b") as first:
        address = libc.mmap(
            None, size, mmap.PROT_READ, mmap.MAP_SHARED, first.fileno(), ctypes.c_long(0)
        )
    with open(a / "f", "wb") as second:
        assert libc.munmap(ctypes.c_void_p(address), size) == 0
        time.sleep(0.3)
        assert (b / "f").read_bytes() == b"old"
        second.write(b"new")
    assert (b / "f").read_bytes() == b"new"


def test_a_checkpoint_that_is_replaced_is_never_mixed(mounts, tmp_path):
    host, top = mounts[0].host, mounts[1].path
    host.run("save", make_tree(tmp_path / "old", {"d/a": b"old", "d/b": b"old"}), "job/1")
    assert (top / "job/1/d/a").read_bytes() == b"old"
    held = os.open(top / "job/1/d", os.O_RDONLY)
    host.run("forget", "job/1")
    host.run("save", make_tree(tmp_path / "new", {"d/a": b"newer", "d/b": b"newer"}), "job/1")
    let_views_expire()
    assert os.listdir(top / "job") == ["1"]
    assert [(top / "job/1/d" / name).read_bytes() for name in "ab"] == [b"newer"] * 2
    assert os.stat("b", dir_fd=held).st_size == 3
    os.close(held)


def test_a_deletion_in_a_replaced_checkpoint_spares_its_successor(mounts, tmp_path):
    host, top = mounts[0].host, mounts[1].path
    source = make_tree(tmp_path / "source", {"d/a": b"", "d/b": b""})
    host.run("save", source, "job/1")
    held = os.open(top / "job/1/d", os.O_RDONLY)
    host.run("forget", "job/1")
    host.run("save", source, "job/1")
    with fails_with(errno.ESTALE):
        os.unlink("a", dir_fd=held)
    let_views_expire()
    assert os.listdir(top / "job") == ["1"]
    with fails_with(errno.ESTALE):
        os.unlink("b", dir_fd=held)
    os.close(held)
    assert states_of(host) == {"job/1": "sealed"}


@pytest.mark.parametrize("name", ["old", "new"])
def test_a_directory_that_took_the_place_of_a_checkpoint_is_writable(mounts, tmp_path, name):
    a, b = (mount.path / "job/1" for mount in mounts)
    mounts[0].host.run("save", make_tree(tmp_path / "source", {"old": b"1"}), "job/1")
    assert (b / "old").read_bytes() == b"1"
    mounts[0].host.run("forget", a)
    a.mkdir()
    (b / name).write_bytes(b"2")
    assert (a / name).read_bytes() == b"2"


def test_polling_notices_that_a_checkpoint_was_forgotten(mounts, tmp_path):
    host, top = mounts[0].host, mounts[1].path
    host.run("save", make_tree(tmp_path / "source", {"f": b""}), "job/1")
    assert (top / "job/1").exists()
    host.run("forget", "job/1")
    assert wait_until(lambda: not (top / "job/1").exists(), "the checkpoint to go")


@pytest.mark.sanitize
@pytest.mark.parametrize("claim", [os.mkdir, lambda path: open(path, "x").close()])
def test_one_host_wins_a_name(tops, claim):
    for number in range(15):
        paths = [top / str(number) for top in tops]
        assert sorted(race(*(lambda p=p: claim(p) for p in paths))) == [0, errno.EEXIST]


def test_rmdir_against_create(mounts, tops):
    a, b = tops
    for name in map(str, range(15)):
        (a / name).mkdir()
        assert (b / name).is_dir()
        removal, write = race((a / name).rmdir, lambda n=name: (b / n / "f").write_bytes(b"x"))
        assert (removal, write) in ((errno.ENOTEMPTY, 0), (0, errno.ENOENT), (0, errno.ESTALE))
        assert write or (a / name / "f").read_bytes() == b"x"
    mounts[1].umount(check=False)


def test_hosts_write_side_by_side(tops):
    def fill(top, prefix):
        make_tree(top, {f"d/{prefix}-{number}": b"x" * number for number in range(20)})

    (tops[0] / "d").mkdir()
    assert not any(race(*(lambda i=i: fill(tops[i % 2], i) for i in range(6))))
    let_views_expire()
    for top in tops:
        assert sum(path.stat().st_size for path in (top / "d").iterdir()) == 6 * sum(range(20))


@pytest.mark.parametrize("name", ["x", "x.tmp"])
def test_a_write_that_loses_to_a_seal_leaves_the_checkpoint_partial(mounts, tops, name):
    a, b = tops
    (a / name).mkdir()
    late = open(b / name / "f", "xb", buffering=0)
    late.write(b"late")
    if name == "x":
        mounts[0].host.run("seal", a / name)
        late.write(b"later")
    else:
        (a / name).rename(a / "x")
    with fails_with(errno.EROFS):
        late.close()
    assert states_of(mounts[0].host) == {"x": "partial"}
    assert f"{name}/f" in mounts[1].umount(check=False).stderr
