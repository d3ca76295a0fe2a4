"""Random operations, applied alike to a mount and to a local directory."""

import contextlib
import errno
import os
import random

import pytest

from support import assert_same_tree, run

NAMES = "abcd"
SIZES = (1, 100, 4096, 5000, 70_000, 1_500_000)


class Side:
    """One filesystem, with the files that are open on it."""

    def __init__(self, top):
        self.top = top
        self.open_files = {}

    def open(self, slot, path, flags):
        self.close(slot)
        self.open_files[slot] = os.open(self.top / path, os.O_RDWR | flags, 0o644)

    def close(self, slot):
        if slot in self.open_files:
            os.close(self.open_files.pop(slot))

    def write(self, slot, offset, data):
        return os.pwrite(self.open_files[slot], data, offset)

    def read(self, slot, offset, size):
        os.posix_fadvise(self.open_files[slot], 0, 0, os.POSIX_FADV_DONTNEED)
        return os.pread(self.open_files[slot], size, offset)

    def ftruncate(self, slot, size):
        os.ftruncate(self.open_files[slot], size)

    def fsync(self, slot):
        os.fsync(self.open_files[slot])

    def fallocate(self, slot, offset, size):
        os.posix_fallocate(self.open_files[slot], offset, size)

    def punch(self, slot, offset, size):
        path = f"/proc/{os.getpid()}/fd/{self.open_files[slot]}"
        run("fallocate", "--punch-hole", "-o", offset, "-l", size, path)

    def copy(self, slot, offset, size, source, source_offset):
        fds = self.open_files[source], self.open_files[slot]
        if os.path.sameopenfile(*fds):
            return
        end = min(source_offset + size, os.fstat(fds[0]).st_size)
        while source_offset < end:
            done = os.copy_file_range(*fds, end - source_offset, source_offset, offset)
            source_offset, offset = source_offset + done, offset + done

    def fstat(self, slot):
        status = os.fstat(self.open_files[slot])
        return status.st_size, status.st_mode, status.st_nlink

    def truncate(self, path, size):
        os.truncate(self.top / path, size)

    def mkdir(self, path):
        os.mkdir(self.top / path)

    def rmdir(self, path):
        os.rmdir(self.top / path)

    def unlink(self, path):
        os.unlink(self.top / path)

    def rename(self, path, other):
        os.rename(self.top / path, self.top / other)

    def chmod(self, path, mode):
        os.chmod(self.top / path, mode)

    def setxattr(self, path, value):
        os.setxattr(self.top / path, "user.k", value)

    def list(self, path):
        return sorted(os.listdir((self.top / path).parent))

    def load(self, path):
        return (self.top / path).read_bytes()

    def apply(self, name, *args):
        try:
            return getattr(self, name)(*args)
        except KeyError:
            return "not open"
        except OSError as error:
            return errno.errorcode[error.errno]


def operations(seed, count):
    dice = random.Random(seed)

    def path():
        return "/".join(dice.choices(NAMES, k=dice.choice((1, 1, 2, 2, 3))))

    def size():
        return dice.randint(1, dice.choice(SIZES))

    def offset():
        return dice.choice((0, size()))

    def slot():
        return dice.randrange(3)

    flags = (0, os.O_CREAT, os.O_CREAT | os.O_TRUNC, os.O_CREAT | os.O_EXCL, os.O_APPEND)
    kinds = (
        (8, lambda: ("open", slot(), path(), dice.choice(flags))),
        (1, lambda: ("close", slot())),
        (10, lambda: ("write", slot(), offset(), dice.randbytes(size()))),
        (5, lambda: ("read", slot(), offset(), size())),
        (2, lambda: ("ftruncate", slot(), offset())),
        (1, lambda: ("fsync", slot())),
        (1, lambda: ("fallocate", slot(), offset(), size())),
        (1, lambda: ("punch", slot(), offset(), size())),
        (3, lambda: ("copy", slot(), offset(), size(), slot(), offset())),
        (2, lambda: ("fstat", slot())),
        (1, lambda: ("truncate", path(), offset())),
        (2, lambda: ("mkdir", path())),
        (1, lambda: ("rmdir", path())),
        (2, lambda: ("unlink", path())),
        (4, lambda: ("rename", path(), path())),
        (1, lambda: ("chmod", path(), dice.choice((0o700, 0o755, 0o771)))),
        (1, lambda: ("setxattr", path(), dice.randbytes(5))),
        (1, lambda: ("list", path())),
        (2, lambda: ("load", path())),
    )
    for _ in range(count):
        yield dice.choices([make for _, make in kinds], [weight for weight, _ in kinds])[0]()


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(0, marks=pytest.mark.sanitize),
        1,
        *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 40)),
    ],
)
def test_a_mount_behaves_like_a_local_directory(repo, tmp_path, seed):
    local = Side(tmp_path)
    with repo.mount(*["async"] * (seed % 2)) as mount, contextlib.ExitStack() as closing:
        mounted = Side(mount.path / "d")
        mounted.top.mkdir(tmp_path.stat().st_mode)
        for slot in range(3):
            closing.callback(local.close, slot)
            closing.callback(mounted.close, slot)
        for step, operation in enumerate(operations(seed, 1500)):
            same = local.apply(*operation) == mounted.apply(*operation)
            assert same, f"step {step}: {str(operation)[:100]}"
        closing.close()
        assert_same_tree(tmp_path, mounted.top, ignore={"mtime"})
        run("cp", "-a", mounted.top, repo.home / "before")
    with repo.other_host().mount() as mount:
        assert_same_tree(repo.home / "before", mount.path / "d")
