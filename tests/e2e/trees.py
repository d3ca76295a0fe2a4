"""Local trees to save, and what the tests of save and restore ask about them."""

import os
import random
import stat
import struct
import time

from support import Unavailable

KIB = 1 << 10
MIB = 1 << 20

# Root without its capabilities meets every permission check that an ordinary user does.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def make_tree(root, files):
    """Creates `root` from a mapping of relative paths to contents."""
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def acl(user):
    """An ACL that gives `user` access, as the kernel encodes it."""
    entries = [(0x01, 6, -1), (0x02, 4, user), (0x04, 4, -1), (0x10, 4, -1), (0x20, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def make_varied_tree(root):
    """One of everything that tar keeps."""
    names = ["-n", "a b", "new\nline", "ü%+*", os.fsdecode(b"\xff\xfe"), "n" * 255, "@latest"]
    make_tree(root, {f"names/{name}": os.fsencode(name) for name in names})
    make_tree(root, {f"many/{i // 50}/{i}": noise(i * 7, i) for i in range(200)})
    make_tree(root, {"empty": b"", "large": noise(5 * MIB + 1), "text": b"checkpoint\n" * 99_999})
    make_tree(root, {"setuid": b"s", "locked/file": b"l", "linked": noise(300 * KIB, 1)})
    (root / "hollow").mkdir()
    with (root / "sparse").open("wb") as sparse:
        for offset in (8 * MIB, 24 * MIB):
            sparse.seek(offset)
            sparse.write(noise(100 * KIB, offset))
        sparse.truncate(32 * MIB)
    os.mkfifo(root / "fifo", 0o640)
    os.symlink("names/a b", root / "symlink")
    os.symlink("/no/such/file", root / "dangling")
    os.link(root / "linked", root / "many/0/linked")
    os.link(root / "linked", root / "linked-too")
    os.link(root / "fifo", root / "fifo-too")
    os.setxattr(root / "locked/file", "user.binary", b"\0\xff")
    os.setxattr(root / "locked/file", "user.empty", b"")
    os.setxattr(root / "hollow", "user.on-directory", b"yes")
    os.setxattr(root / "text", "system.posix_acl_access", acl(1234))
    os.setxattr(root / "many", "system.posix_acl_default", acl(1234))
    if os.geteuid() == 0:
        os.chown(root / "setuid", 1234, 5678)
        os.chown(root / "dangling", 42, 43, follow_symlinks=False)
        os.mknod(root / "null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    for name, mode in {"setuid": 0o6755, "locked/file": 0o400, "locked": 0o555}.items():
        (root / name).chmod(mode)
    (root / "hollow").chmod(0o1777)
    os.utime(root / "empty", ns=(0, -1_234_567_890_123))
    os.utime(root / "symlink", ns=(0, 10**19 + 7), follow_symlinks=False)
    return root


def settle():
    """Waits until files that were just written are old enough for their times to be trusted."""
    time.sleep(0.1)


def need_root():
    if os.geteuid() != 0:
        raise Unavailable("this test needs root")


def names_of(host):
    return [checkpoint["name"] for checkpoint in host.json("list")]


def restored(host, name, *options):
    destination = host.fresh_path("restored")
    host.run("restore", *options, name, destination)
    return destination


def refusal(host, *args, **options):
    """Runs a command that must fail with one line, and returns that."""
    result = host.run(*args, check=False, **options)
    assert result.returncode in (1, 2, 4), result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


def packs_of(host):
    """The packs of a directory repository."""
    return {os.path.join(d, name) for d, _, names in os.walk(f"{host.url}/packs") for name in names}


def flip_bytes(path, offsets):
    os.chmod(path, 0o600)
    with open(path, "r+b") as file:
        for offset in offsets:
            byte = os.pread(file.fileno(), 1, offset)
            os.pwrite(file.fileno(), bytes([byte[0] ^ 0x55]), offset)
