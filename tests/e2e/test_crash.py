"""After kill -9 or a loss of power, all that was acknowledged is there, and nothing is torn."""

import contextlib
import fcntl
import itertools
import os
import random
import shutil
import struct
import threading
import time

import pytest

from history import (
    AT_ONCE,
    assert_restores,
    assert_sound,
    contents,
    kill_after,
    publish,
    save,
    source_of,
    stored_bytes,
)
from support import Unavailable, run, wait_until
from trees import KIB, MIB, names_of, need_root

ROUNDS_PER_CHECK = 12
EXT4_IOC_SHUTDOWN = 0x8004587D
EXT4_GOING_FLAGS_NOLOGFLUSH = 2


def sized(name):
    """Some ride in their commit, and some need packs."""
    return contents(name, random.Random(name).choice([20 * KIB, 100 * KIB, 600 * KIB]))


class Killer:
    """Kills each kind of command within the time that it has lately needed to finish."""

    def __init__(self, host, seed):
        self.host = host
        self.random = random.Random(seed)
        self.spans = {}
        self.killed = 0
        self.acknowledged = set()
        self.names = (f"job/{number}" for number in itertools.count())

    def run(self, *command):
        span = self.spans.get(command[0], 0.1)
        finished = kill_after(self.host.popen(*command, "-q"), self.random.uniform(0, span))
        self.spans[command[0]] = span * (0.8 if finished else 1.1)
        self.killed += not finished
        return finished

    def save(self):
        name = next(self.names)
        source = source_of(self.host, sized(name))
        if self.run("save", source, name):
            self.acknowledged.add(name)
        shutil.rmtree(source)

    def compact(self):
        self.run("compact", *AT_ONCE, "--keep-unfinished=0s")

    def mount(self):
        with self.host.mount("keep-deleted=0s", "grace=0s") as mount:
            timer = threading.Timer(self.random.uniform(0, 0.15), mount.process.kill)
            timer.start()
            with contextlib.suppress(OSError):
                for name in self.names:
                    publish(mount, name, sized(name))
                    self.acknowledged.add(name)
            timer.join()
            mount.kill()
        self.killed += 1

    def check_and_thin_out(self):
        assert_sound(self.host, self.acknowledged, sized)
        listed = names_of(self.host)
        if listed:
            assert_restores(self.host, listed[-1], sized(listed[-1]))
        if doomed := self.random.sample(listed, max(len(listed) - 2, 0)):
            self.host.run("forget", "-q", *doomed)
        self.acknowledged = set(listed) - set(doomed)


@pytest.mark.parametrize("kills", [50, pytest.param(1000, marks=pytest.mark.long)])
@pytest.mark.parametrize("encrypt", [False, True], ids=["plain", "encrypted"])
def test_kills_at_random_moments(new_host, encrypt, kills):
    killer = Killer(new_host().init(encrypt), seed=kills + encrypt)
    while killer.killed < kills:
        for _ in range(ROUNDS_PER_CHECK):
            killer.random.choice([killer.save, killer.save, killer.compact, killer.mount])()
        killer.check_and_thin_out()
    killer.host.run("compact", *AT_ONCE, "--keep-unfinished=0s")
    assert_sound(killer.host, killer.acknowledged, sized)


@pytest.mark.parametrize("size", [320 * MIB, pytest.param(2048 * MIB, marks=pytest.mark.long)])
def test_a_killed_save_resumes(repo, size):
    source = repo.fresh_path("source")
    with source.open("wb") as file:
        for _ in range(size // MIB):
            file.write(os.urandom(MIB))
    with repo.popen("save", "--limit-upload=200MiB", source, "job/1") as saving:
        wait_until(lambda: stored_bytes(repo) > 0.7 * size, "most of the upload", timeout=600)
        saving.kill()
    assert names_of(repo) == []

    sent = stored_bytes(repo) + repo.other_host().stats("save", source, "job/1")["bytes_sent"]
    print(f"sent again: {(sent - size) // MIB} MiB")
    assert sent <= size + 128 * MIB
    repo.run("verify", "--read-data")
    shutil.rmtree(repo.directory)


class Disk:
    """An ext4 filesystem whose power can be cut: what was not synced by then is lost."""

    def __init__(self, directory):
        self.image, self.path = directory / "disk.img", directory / "disk"
        self.path.mkdir()
        run("mkfs.ext4", "-q", self.image, "256M")

    def power_on(self):
        # Without auto_da_alloc, a rename does not cover for a missing fsync.
        result = run("mount", "-o", "loop,noauto_da_alloc", self.image, self.path, check=False)
        if result.returncode:
            raise Unavailable(f"cannot mount a loop device: {result.stderr}")

    def cut_power(self):
        assert os.path.ismount(self.path)
        fd = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.ioctl(fd, EXT4_IOC_SHUTDOWN, struct.pack("I", EXT4_GOING_FLAGS_NOLOGFLUSH))
        finally:
            os.close(fd)

    def commit_journal(self):
        """Names and sizes reach the disk, though the bytes of files may not."""
        with open(self.path / "journal", "wb") as file:
            os.fsync(file.fileno())

    def restart(self):
        run("umount", self.path)
        # Another test's mount namespace may keep the dead filesystem, and so its loop device.
        copy = self.image.with_suffix(".new")
        run("cp", self.image, copy)
        copy.replace(self.image)
        self.power_on()


@pytest.fixture
def disk(tmp_path):
    need_root()
    disk = Disk(tmp_path)
    disk.power_on()
    yield disk
    run("umount", "--lazy", disk.path, check=False)
    disk.image.unlink()


def test_the_disk_does_lose_what_was_not_synced(disk):
    (disk.path / "file").write_bytes(b"lost")
    disk.commit_journal()
    disk.cut_power()
    disk.restart()
    assert (disk.path / "file").read_bytes() != b"lost"


@pytest.mark.parametrize("victims", ["store", "cache", "store,cache"])
def test_power_loss(new_host, disk, victims):
    host = new_host({"CKPTFS_REPO": str(disk.path)} if "store" in victims else None)
    if "cache" in victims:
        host.env["CKPTFS_CACHE_DIR"] = str(disk.path / "cache")
    host.init()
    chance, acknowledged = random.Random(victims), []

    for number in range(6):
        name, doubtful = f"job/{number}", f"job/{number}-doubtful"
        save(host, name, files=sized(name))
        acknowledged.append(name)
        if number % 2:
            host.run("forget", "-q", acknowledged.pop(0))
            command = ("compact", *AT_ONCE)
        else:
            command = ("save", source_of(host, sized(doubtful)), doubtful)
        with host.popen(*command, "--retry-time=0s") as process:
            time.sleep(chance.uniform(0, 0.15) if number else 0)
            if chance.random() < 0.5:
                disk.commit_journal()
            disk.cut_power()
            process.kill()
        if process.returncode == 0 and command[0] == "save":
            acknowledged.append(doubtful)
        disk.restart()
        host.run("verify")
        assert_restores(host, name, sized(name))
    assert_sound(host, acknowledged, sized)
