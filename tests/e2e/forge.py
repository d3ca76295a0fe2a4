"""Writes a plain repository as docs/format.md describes it, but obeys none of its limits."""

import ctypes
import dataclasses
import hashlib
import json
import os
import stat
import struct
from pathlib import Path

XXH3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
XXH3.argtypes, XXH3.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64

TREE, DATA = 0, 1
RAW, ZSTD, DELTA = 0, 1, 2
NOTHING = bytes(32)


def checksum(data):
    return XXH3(data, len(data))


def numbers(*values):
    encoded = bytearray()
    for value in values:
        while value >= 0x80:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def string(text):
    return numbers(len(os.fsencode(text))) + os.fsencode(text)


def zeros_frame(size):
    """A zstd frame, without its magic number, of blocks that each repeat one byte."""
    sizes = [min(size - start, 1 << 17) for start in range(0, size, 1 << 17)]
    heads = [size << 3 | 2 | (i == len(sizes)) for i, size in enumerate(sizes, 1)]
    return b"\0\x40" + b"".join(head.to_bytes(3, "little") + b"\0" for head in heads)


@dataclasses.dataclass
class Content:
    id: bytes
    size: int
    height: int = 0

    def encode(self):
        if self.id == NOTHING:
            return numbers(self.size << 4)
        return numbers(self.size << 4 | self.height + 1) + self.id


@dataclasses.dataclass
class Entry:
    name: str
    mode: int
    content: Content = None
    target: str = None
    link: int = 0
    node: bytes = NOTHING
    children: int = 0
    beneath: tuple = (0, 0, 0, 0)  # files, bytes, directories, checkpoints
    sealed: bool = False
    mtime: int = 0

    def but(self, **changes):
        return dataclasses.replace(self, **changes)

    def totals(self):
        if not stat.S_ISDIR(self.mode):
            return 1, self.content.size if self.content else 0, 0, 0
        files, size, directories, checkpoints = self.beneath
        return files, size, directories + 1, checkpoints + self.sealed

    def encode(self):
        fields = 4 * bool(self.link) + 8 * bool(self.target)
        owner = os.getuid(), os.getgid()
        encoded = string(self.name) + numbers(self.mode, *owner, 2 * self.mtime, 0, fields)
        encoded += struct.pack("<Q", self.link) + numbers(2) if self.link else b""
        encoded += string(self.target) if self.target else b""
        if not stat.S_ISDIR(self.mode):
            return encoded + (self.content.encode() if self.content else b"")
        encoded += numbers(self.children, *self.beneath, 0, 0, 0, 0, 0, 0)
        encoded += self.node if self.children else b""
        return encoded + (numbers(1, 1, 0, 0, 0, 0) if self.sealed else numbers(0))


def symlink(name, target, **fields):
    return Entry(name, stat.S_IFLNK | 0o777, target=str(target), **fields)


class Forge:
    """Gathers chunks, and then commits them to a host's empty repository."""

    def __init__(self, host):
        self.root = Path(host.url)
        self.repo = bytes.fromhex(json.loads((self.root / "config").read_text())["id"])
        self.chunks = {TREE: {}, DATA: {}}
        self.homes = 0

    def chunk(self, kind, plain, *, id=None, stored=None, bases=(), depth=1):
        id = id or hashlib.sha256(plain).digest()
        codec = DELTA if bases else ZSTD if stored else RAW
        stored = stored or plain
        self.homes += 1
        record = numbers(codec | 4 * len(bases[1:]) | 64) + id + numbers(len(stored), len(plain))
        record += struct.pack("<QQ", checksum(plain), self.homes) + numbers(0)
        record += numbers(depth) + b"".join(bases) if bases else b""
        self.chunks[kind][id] = stored, record
        return id

    def data(self, plain, **options):
        return Content(self.chunk(DATA, plain, **options), len(plain))

    def list(self, parts):
        id = self.chunk(TREE, b"".join(part.encode() for part in parts))
        return Content(id, sum(part.size for part in parts), parts[0].height + 1)

    def file(self, name, content=b"forged", **fields):
        content = self.data(content) if isinstance(content, bytes) else content
        return Entry(name, stat.S_IFREG | 0o644, content, **fields)

    def leaf(self, entries):
        return self.chunk(TREE, numbers(0) + b"".join(entry.encode() for entry in entries))

    def branch(self, height, children):
        """`children` maps first names to nodes."""
        return self.chunk(TREE, numbers(height) + b"".join(string(n) + i for n, i in children))

    def directory(self, name, entries, **fields):
        totals = zip((0, 0, 0, 0), *(entry.totals() for entry in entries), strict=True)
        beneath = tuple(sum(column) % 2**64 for column in totals)
        entry = Entry(name, stat.S_IFDIR | 0o755, node=self.leaf(entries), children=len(entries))
        return entry.but(**{"beneath": beneath} | fields)

    def envelope(self, name, record, stored=None):
        bound = checksum(self.repo + string(name)) ^ checksum(record)
        head = numbers(ZSTD if stored else RAW, len(record))
        return head + string(stored or record) + struct.pack("<Q", bound)

    def put(self, name, contents):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(contents)

    def put_pack(self, kind):
        id = os.urandom(8) + bytes(5) + self.repo[:3]
        name = f"packs/{id.hex()[:2]}/{id.hex()}"
        body = b"".join(stored for stored, _ in self.chunks[kind].values())
        trailer = self.envelope(name, b"".join(record for _, record in self.chunks[kind].values()))
        self.put(name, body + trailer + struct.pack("<I", len(trailer)))
        return id + numbers(kind, len(body) + len(trailer) + 4, len(body), 0, 0, 0)

    def commit(self, *entries):
        root = self.leaf([self.directory("live", entries)])
        packs = [self.put_pack(kind) for kind in (TREE, DATA) if self.chunks[kind]]
        record = numbers(1) + NOTHING + struct.pack("<Q", 1) + numbers(1) + root
        record += numbers(len(packs)) + b"".join(packs) + bytes(12)
        envelope = self.envelope(f"log/{1:016}", record)
        rest = struct.pack("<I", len(envelope)) + envelope
        self.put(f"log/{1:016}", hashlib.sha256(rest).digest() + rest)
