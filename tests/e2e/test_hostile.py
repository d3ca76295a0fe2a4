"""A forged repository cannot reach outside a restore's destination, or use up memory or time."""

import hashlib
import os
import subprocess
from pathlib import Path

import pytest

from forge import NOTHING, TREE, Content, Forge, numbers, symlink, zeros_frame
from history import AT_ONCE, DAMAGED, files_of
from support import describe_tree
from trees import KIB, MIB, make_tree, restored

PATIENCE = 120  # seconds; each bomb would take years
MEMORY_MAX = 512 * MIB
UNSTORED = b"\1" * 32


@pytest.fixture
def forge(repo):
    return Forge(repo)


def test_an_honest_forgery_is_a_sound_repository(repo, forge):
    zeros = forge.data(bytes(200 * KIB), stored=zeros_frame(200 * KIB))
    content = forge.list([forge.data(b"start"), Content(NOTHING, 10), zeros])
    entries = [forge.directory("a", [forge.file("b", content)]), symlink("c", "a/b")]
    forge.commit(forge.directory("chk", entries, sealed=True))
    repo.run("verify", "--read-data")
    expected = b"start" + bytes(10 + 200 * KIB)
    assert files_of(restored(repo, "chk")) == {"a/b": expected, "c": expected}


def split(forge, first, second):
    """A directory whose two leaves disagree with the order that their parent claims."""
    node = forge.branch(1, [(first.name, forge.leaf([first])), ("z", forge.leaf([second]))])
    return forge.directory("d", [first, second], node=node)


ESCAPES = {
    "dot-dot": lambda f, outside: [f.directory("..", [f.file("victim")])],
    "slash": lambda f, outside: [f.file("../victim")],
    "absolute": lambda f, outside: [f.file(f"{outside}/victim")],
    "nul": lambda f, outside: [f.directory("..\0x", [f.file("victim")])],
    "symlink-then-file": lambda f, outside: [symlink("a", outside / "victim"), f.file("a")],
    "symlink-then-directory": lambda f, outside: [
        split(f, symlink("a", outside), f.directory("a", [f.file("victim")]))
    ],
    "file-then-symlink": lambda f, outside: [split(f, f.file("a"), symlink("a", outside / "new"))],
    "hard-link-to-a-symlink": lambda f, outside: [
        symlink("a", outside / "victim", link=1),
        f.file("b", link=1),
        symlink("c", outside / "victim", link=1),
    ],
    "mode-of-a-symlink": lambda f, outside: [symlink("a", outside / "victim", mtime=5)],
}
HARMLESS = ("hard-link-to-a-symlink", "mode-of-a-symlink")


@pytest.mark.sanitize
@pytest.mark.parametrize("escape", ESCAPES)
def test_restore_stays_inside_its_destination(repo, forge, tmp_path, escape):
    make_tree(tmp_path, {"victim": b"untouched", "updated/a/file": b""})
    forge.commit(forge.directory("chk", ESCAPES[escape](forge, tmp_path), sealed=True))
    before = describe_tree(tmp_path)["./victim"]
    for arguments in (["chk", tmp_path / "new-copy"], ["--update", "chk", tmp_path / "updated"]):
        result = repo.run("restore", *arguments, check=False)
        assert result.returncode == (0 if escape in HARMLESS else 1), result.stderr
    assert set(os.listdir(tmp_path)) <= {"victim", "updated", "new-copy"}
    assert describe_tree(tmp_path)["./victim"] == before
    assert (tmp_path / "victim").stat().st_nlink == 1
    assert repo.run("verify", check=False).returncode == (0 if escape in HARMLESS else DAMAGED)


def multiply(forge, entry, levels=12, **fields):
    for _ in range(levels):
        entry = forge.directory("d", [entry.but(name=f"{i:02}") for i in range(30)], **fields)
    return entry


def repeat(forge, content, levels=5):
    for _ in range(levels):
        content = forge.list([content] * 1000)
    return forge.file("file", content)


def wide_nodes(forge):
    node = forge.leaf([forge.file("000")])
    for height in range(1, 12):
        node = forge.branch(height, [(f"{i:03}", node) for i in range(500)])
    return forge.directory("d", [], node=node, children=2**63, beneath=(2**30, 2**40, 0, 0))


def deep(forge):
    entry = forge.file("file")
    for _ in range(5000):
        entry = forge.directory("d", [entry])
    return entry


def own_child(forge):
    """Ids are not recomputed on each read, so a node can name itself."""
    entry = forge.directory("d", [], node=UNSTORED, children=1, beneath=(0, 0, 2**64 - 1, 0))
    forge.chunk(TREE, numbers(0) + entry.encode(), id=UNSTORED)
    return entry


def delta_cycle(forge):
    other = b"\2" * 32
    forge.data(b"\0", id=other, stored=zeros_frame(1), bases=[UNSTORED], depth=2)
    return forge.file("file", forge.data(b"\0", id=UNSTORED, stored=zeros_frame(1), bases=[other]))


def delta_lattice(forge):
    """Each level has two chunks that rest on both below, so there are 2^32 paths."""
    bases = [forge.data(bytes(size)).id for size in (1, 2)]
    for depth in range(1, 33):
        sizes = (2 * depth + 1, 2 * depth + 2)
        level = [
            forge.data(bytes(size), stored=zeros_frame(size), bases=bases, depth=depth)
            for size in sizes
        ]
        bases = [content.id for content in level]
    return forge.file("file", level[0])


def lying_sizes(forge):
    chunk = forge.data(b"short")
    return forge.file("file", Content(chunk.id, 256 * KIB))


BOMBS = {
    "directories": lambda f: multiply(f, f.file("file")),
    "directories-that-lie": lambda f: multiply(f, f.file("file"), beneath=(30, 180, 30, 0)),
    "damaged-directories": lambda f: multiply(f, f.file("file", Content(UNSTORED, 1))),
    "checkpoints": lambda f: multiply(f, f.directory("c", [], sealed=True)),
    "claimed-checkpoints": lambda f: multiply(f, f.directory("c", [], beneath=(0, 0, 0, 1))),
    "wide-nodes": wide_nodes,
    "depth": deep,
    "own-child": own_child,
    "holes": lambda f: repeat(f, Content(NOTHING, 1)),
    "lists": lambda f: repeat(f, f.data(b"x")),
    "damaged-lists": lambda f: repeat(f, Content(UNSTORED, 1)),
    "delta-cycle": delta_cycle,
    "lying-sizes": lying_sizes,
    "inflating-chunk": lambda f: f.file("file", f.data(bytes(9), stored=zeros_frame(1 << 32))),
}


def run_bounded(host, *args):
    """Returns the exit status of a command that must end by itself, in little memory."""
    peak = host.fresh_path("peak")
    limited = ("/usr/bin/time", "-qf%M", "-o", peak, "timeout", "-sKILL", PATIENCE)
    result = host.execute(*limited, host.program, *args, check=False, stdout=subprocess.DEVNULL)
    assert result.returncode in (0, 1, DAMAGED), (args, result.stderr[-500:])
    assert int(peak.read_text()) * KIB < MEMORY_MAX, args
    return result.returncode


@pytest.mark.parametrize("bomb", BOMBS)
def test_bombs(repo, forge, tmp_path, bomb):
    forge.commit(forge.directory("a", [BOMBS[bomb](forge)]), forge.directory("b", []))
    assert run_bounded(repo, "restore", "a", tmp_path / "out") == 1
    assert os.listdir(tmp_path) == []
    for command in ("ls -lR", "list", "diff a b", "diff b a", "verify --read-data --repair"):
        run_bounded(repo, *command.split())
    run_bounded(repo, "compact", *AT_ONCE)


def test_a_lattice_of_deltas_is_decoded_once(repo, forge):
    forge.commit(forge.directory("chk", [delta_lattice(forge)], sealed=True))
    assert run_bounded(repo, "verify", "--read-data") == 0
    assert run_bounded(repo, "compact", *AT_ONCE) == 0
    assert files_of(restored(repo.other_host(), "chk")) == {"file": bytes(65)}


def test_a_chunk_that_does_not_match_its_id(repo, forge):
    content = forge.data(b"forged", id=hashlib.sha256(b"honest").digest())
    forge.commit(forge.directory("chk", [forge.file("file", content)], sealed=True))
    result = repo.run("verify", "--read-data", check=False)
    assert result.returncode == DAMAGED and "chk/file" in result.stdout


@pytest.mark.parametrize("name", [f"log/{1:016}", f"base/{1:016}", "config"])
def test_a_huge_object_is_not_read(repo, forge, name):
    (forge.root / name).unlink(missing_ok=True)
    forge.put(name, b"")
    os.truncate(forge.root / name, 1 << 40)
    assert run_bounded(repo.other_host(), "list") == 1


def test_a_mount_reads_ahead_only_so_many_chunks(repo, forge):
    forge.commit(forge.directory("chk", [repeat(forge, forge.data(b"x"), 3)], sealed=True))
    with repo.mount() as mount:
        with open(mount.path / "chk/file", "rb") as file:
            assert file.read(512 * KIB) == b"x" * 512 * KIB
        status = Path(f"/proc/{mount.process.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) * KIB < MEMORY_MAX
