"""State that is rewritten whole, with changes scattered everywhere, is stored incrementally."""

import os
import random
from pathlib import Path

import pytest

from trees import KIB, MIB, flip_bytes, noise, refusal


class Table:
    """Records of 100 bytes, of which each step changes 1% and adds 0.5%."""

    def __init__(self, count):
        self.random = random.Random(1)
        self.records = [self.record() for _ in range(count)]

    def record(self):
        return self.random.randbytes(50).hex().encode()

    def step(self):
        for _ in range(len(self.records) // 100):
            self.records[self.random.randrange(len(self.records))] = self.record()
        for _ in range(len(self.records) // 200):
            self.records.insert(self.random.randrange(len(self.records)), self.record())
        return b"".join(self.records)


def save(host, number, data, *options):
    """Every version has another file name. Returns all that was sent to the store."""
    path = host.home / f"state-{number}"
    path.write_bytes(data)
    return host.stats("save", *options, path, f"job/{number}")["bytes_sent"]


def read(host, number):
    return host.run("cat", f"job/{number}/state-{number}", text=False).stdout


@pytest.mark.sanitize
@pytest.mark.parametrize("encrypt", [False, True])
def test_rewritten_state_uploads_little_even_from_a_new_host(new_host, encrypt):
    repo, table = new_host().init(encrypt), Table(80_000)
    versions = [table.step() for _ in range(4)]
    full = save(repo, 0, versions[0])
    assert save(repo, 1, versions[1]) < full / 12
    assert save(repo.other_host(), 2, versions[2]) < full / 12
    assert save(repo, 3, versions[3], "--no-deltas") > full * 0.9
    for number, data in enumerate(versions):
        assert read(repo.other_host(), number) == data


def test_a_long_run_stays_small_and_readable(repo):
    table = Table(30_000)
    full = save(repo, 0, table.step())
    sent = 0
    for number in range(1, 21):
        data = table.step()
        sent += save(repo, number, data, "--compaction=off")
    assert sent < 20 * full / 7
    assert read(repo.other_host(), 20) == data


def test_data_without_likeness_costs_only_its_size(repo):
    for number in range(3):
        assert save(repo, number, noise(4 * MIB, number)) < 4 * MIB * 1.01


def edit(data, chance):
    for _ in range(chance.randrange(1, 40)):
        start = chance.randrange(len(data) + 1)
        span = slice(start, start + chance.choice([1, 100, 5 * KIB, 90 * KIB]))
        piece = data[span]
        kind = chance.choice(["change", "insert", "delete", "move", "repeat", "zero"])
        if kind in ("change", "zero"):
            data[span] = chance.randbytes(len(piece)) if kind == "change" else bytes(len(piece))
            continue
        if kind in ("delete", "move"):
            del data[span]
        if kind != "delete":
            at = chance.randrange(len(data) + 1)
            data[at:at] = chance.randbytes(len(piece)) if kind == "insert" else piece


@pytest.mark.parametrize("seed", [1, 2])
def test_random_edits_read_back_exactly(repo, seed):
    chance = random.Random(seed)
    hosts = [repo, repo.other_host()]
    data, versions = bytearray(Table(20_000).step()), []
    for number in range(20):
        if versions and chance.random() < 0.2:
            data = bytearray(chance.choice(versions))
        edit(data, chance)
        versions.append(bytes(data))
        save(chance.choice(hosts), number, data)
    for number, version in enumerate(versions):
        assert read(repo.other_host(), number) == version, f"version {number}"
    repo.run("verify", "--read-data")


@pytest.mark.parametrize("encrypt", [False, True])
@pytest.mark.parametrize("victim", [0, 1], ids=["base", "delta"])
def test_damage_in_a_chain_is_an_error(new_host, encrypt, victim):
    repo, table = new_host().init(encrypt), Table(300_000)
    added = []
    for number in (0, 1):
        before = objects_of(repo)
        save(repo, number, table.step())
        added.append(max(objects_of(repo) - before, key=os.path.getsize))
    size = os.path.getsize(added[victim])
    flip_bytes(added[victim], range(size // 3, size // 2, size // 60))
    host = repo.other_host()
    assert refusal(host, "restore", "job/1", host.home / "copy")
    assert not (host.home / "copy").exists()


def objects_of(host):
    """Not only packs: a small one travels inside its commit."""
    return {path for path in Path(host.url).rglob("*") if path.is_file()}
