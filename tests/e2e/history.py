"""Checkpoints whose contents follow from their names, and what a store holds of them."""

import os
import random
import shutil
import signal
import subprocess
from pathlib import Path

from support import TIMEOUT
from trees import KIB, make_tree, names_of, noise, restored

AT_ONCE = ("--keep-deleted=0s", "--grace=0s")
DAMAGED = 3  # verify's exit status


def contents(name, size=200 * KIB):
    """A file of its own, one that it shares with others, and one that is stored as a delta."""
    generator = random.Random(name)
    edited = bytearray(noise(size, "edited"))
    for _ in range(size // (16 * KIB)):
        edited[generator.randrange(size)] ^= 1
    return {
        "name": name.encode(),
        "own": generator.randbytes(size),
        "state/edited": bytes(edited),
        "state/shared": noise(size, generator.randrange(4)),
    }


def files_of(root):
    paths = (path for path in Path(root).rglob("*") if path.is_file())
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def source_of(host, files):
    return make_tree(host.fresh_path("source"), files)


def save(host, name, *options, files=None):
    """Returns the counts of requests and bytes."""
    source = source_of(host, files or contents(name))
    counts = host.stats("save", *options, source, name)
    shutil.rmtree(source)
    return counts


def publish(mount, name, files=None):
    make_tree(mount.path / f"{name}.tmp", files or contents(name))
    os.rename(mount.path / f"{name}.tmp", mount.path / name)


def read_back(host, name):
    destination = restored(host, name)
    files = files_of(destination)
    shutil.rmtree(destination)
    return files


def assert_restores(host, name, files=None):
    found, expected = read_back(host, name), files or contents(name)
    wrong = [path for path in found | expected if found.get(path) != expected.get(path)]
    assert not wrong, f"{name} differs in {wrong}"


def assert_sound(host, acknowledged, expected=contents):
    """From a new host: no damage, nothing lost, and each listed checkpoint exact."""
    reader = host.other_host()
    reader.run("verify", "--read-data")
    listed = names_of(reader)
    assert set(acknowledged) <= set(listed)
    for name in listed:
        assert_restores(reader, name, expected(name))
    shutil.rmtree(reader.home)


def objects_of(host, folder=""):
    """The sizes of a directory repository's objects, by name."""
    sizes = {}
    for directory, _, names in os.walk(Path(host.url, folder)):
        for path in (os.path.join(directory, name) for name in names):
            try:
                sizes[os.path.relpath(path, host.url)] = os.path.getsize(path)
            except FileNotFoundError:
                continue
    return sizes


def stored_bytes(host, folder=""):
    return sum(objects_of(host, folder).values())


def last_commit(host):
    names = (os.path.basename(name) for name in objects_of(host, "log"))
    return max((int(name) for name in names if name.isdigit()), default=0)


def kill_after(process, seconds):
    """Returns whether it finished first, which it must do with success."""
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        process.kill()
    assert process.wait(TIMEOUT) in (0, -signal.SIGKILL), process.args
    return process.returncode == 0
