"""verify finds damage, names what it reaches, and heals what can be healed."""

import json
import os
import shutil
from pathlib import Path

import pytest

from history import AT_ONCE, DAMAGED, assert_restores, assert_sound, objects_of, save
from trees import KIB, MIB, flip_bytes, noise, packs_of

FILES = {
    "job/1": {"dir/victim": noise(2 * MIB, 1)},
    "job/2": {"moved": noise(2 * MIB, 1), "spared": noise(2 * MIB, 2)},
    "job/3": {"spared": noise(2 * MIB, 2)},
}
REACHED = {("job/1", "job/1/dir/victim"), ("job/2", "job/2/moved")}
HARMS = {
    "missing": os.unlink,
    "truncated": lambda pack: os.truncate(pack, MIB),
    "trailer": lambda pack: flip_bytes(pack, [os.path.getsize(pack) - 20]),
    "data": lambda pack: flip_bytes(pack, [MIB]),
}


@pytest.fixture
def pack(repo):
    """Saves FILES, and returns the pack that holds the victim."""
    save(repo, "job/1", files=FILES["job/1"])
    victim = max(packs_of(repo), key=os.path.getsize)
    os.chmod(victim, 0o600)
    for name in ("job/2", "job/3"):
        save(repo, name, files=FILES[name])
    return victim


def damage(host, *args):
    result = host.run("verify", "--json", *args, check=False)
    assert result.returncode == DAMAGED, result.stderr
    return json.loads(result.stdout)["damage"]


def reached(found):
    return {(item["checkpoint"], item["path"]) for item in found if item.get("path")}


def test_a_sound_repository(repo, pack):
    before = objects_of(repo)
    report = repo.json("verify")
    assert (report["damage"], report["checkpoints"], report["files"]) == ([], 3, 4)
    assert repo.other_host().stats("verify")["bytes_received"] < 100 * KIB
    assert repo.stats("verify", "--read-data")["bytes_received"] > 4 * MIB, "past the cache"
    assert 2 * MIB < repo.stats("verify", "--read-data=50%")["bytes_received"] < 3 * MIB
    assert 2 * MIB < repo.stats("verify", "--read-data", "job/3")["bytes_received"] < 3 * MIB
    assert objects_of(repo) == before


def test_an_empty_repository(repo):
    assert repo.json("verify", "--read-data", "--repair")["damage"] == []


@pytest.mark.parametrize("harm", HARMS)
def test_names_each_checkpoint_and_file(repo, pack, harm):
    HARMS[harm](pack)
    options = ["--read-data"] if harm == "data" else []
    for host in (repo, repo.other_host()):
        found = damage(host, *options)
        assert reached(found) == REACHED
        assert any(os.path.basename(pack) in item["problem"] for item in found)
        assert reached(damage(host, "job/2/moved", *options)) == {("job/2", "job/2/moved")}
        host.run("verify", "--read-data", "job/3")
    said = repo.run("verify", *options, check=False)
    assert "damaged checkpoint job/1\n  job/1/dir/victim: " in said.stdout
    assert "--repair" in said.stderr


def test_damage_in_the_trash(repo, pack):
    repo.run("forget", "job/1")
    os.unlink(pack)
    places = {(item["path"], item["in_trash"]) for item in damage(repo) if item.get("path")}
    assert places == {("job/1/dir/victim", True), ("job/2/moved", False)}


def test_damage_to_a_base_reaches_its_deltas(repo, pack):
    edited = bytearray(FILES["job/1"]["dir/victim"])
    edited[5000 :: 16 * KIB] = bytes(len(edited[5000 :: 16 * KIB]))
    assert save(repo, "job/4", files={"edited": edited})["bytes_sent"] < MIB
    os.unlink(pack)
    assert reached(damage(repo)) == REACHED | {("job/4", "job/4/edited")}
    repo.run("verify", "--repair")
    assert_restores(repo.other_host(), "job/4", {"edited": edited})


@pytest.mark.sanitize
@pytest.mark.parametrize("harm", HARMS)
def test_repair_heals_from_the_cache(repo, pack, harm):
    HARMS[harm](pack)
    report = repo.json("verify", "--read-data", "--repair")
    assert (report["damage"], report["packs_retired"]) == ([], 1)
    repo.run("compact", *AT_ONCE)
    assert_sound(repo, FILES, FILES.get)


@pytest.mark.parametrize("harm", HARMS)
def test_the_next_save_stores_what_repair_could_not_heal(repo, pack, harm):
    HARMS[harm](pack)
    stranger = repo.other_host()
    assert reached(damage(stranger, "--read-data", "--repair")) == REACHED
    save(stranger, "job/4", files=FILES["job/1"])
    stranger.run("verify", "--repair")
    assert_sound(repo, FILES, lambda name: FILES.get(name, FILES["job/1"]))


def test_the_host_that_saved_it_also_stores_it_again(repo, pack):
    os.unlink(pack)
    repo.run("cache", "clear")
    damage(repo.other_host(), "--repair")
    save(repo, "job/4", files=FILES["job/1"])
    assert_restores(repo.other_host(), "job/4", FILES["job/1"])


@pytest.mark.parametrize("harm", ["missing", "trailer"])
def test_a_repair_on_the_wrong_host_spoils_nothing(repo, pack, harm):
    HARMS[harm](pack)
    if harm == "trailer":
        for path in repo.cache.rglob("*"):
            if path.is_file() and path.stat().st_size > MIB:
                path.unlink()
    damage(repo.other_host(), "--repair")
    repo.other_host().run("compact", "--execute-only", *AT_ONCE)
    repo.run("verify", "--repair")
    assert_sound(repo, FILES, FILES.get)


def test_compaction_waits_until_the_damage_is_healed_or_forgotten(repo, pack):
    os.unlink(pack)
    stranger, before = repo.other_host(), packs_of(repo)
    assert "verify" in stranger.refusal("compact", *AT_ONCE)
    assert packs_of(repo) >= before
    stranger.run("forget", "job/1", "job/2")
    stranger.run("compact", *AT_ONCE)
    stranger.run("verify", "--repair")
    assert_sound(repo, ["job/3"], FILES.get)


@pytest.mark.parametrize("harm", ["missing", "trailer"])
def test_a_lost_commit_is_never_taken_for_the_end_of_the_log(repo, pack, harm):
    commit = Path(repo.url, sorted(objects_of(repo, "log"))[1])
    HARMS[harm](commit)
    assert commit.name in repo.other_host().run("verify", check=False).stderr
    assert damage(repo)
    repo.run("verify", "--repair")
    assert_sound(repo, FILES, FILES.get)


def test_a_damaged_base(repo, pack):
    repo.run("compact", *AT_ONCE)
    (base,) = objects_of(repo, "base")
    flip_bytes(Path(repo.url, base), [30])
    assert base in repo.other_host().run("list", check=False).stderr
    assert any(base in item["problem"] for item in damage(repo))
    repo.run("verify", "--repair")
    assert_sound(repo, FILES, FILES.get)


def test_all_local_state_can_be_spoiled(repo, pack):
    for path in repo.cache.rglob("*"):
        if path.is_file() and (size := path.stat().st_size):
            flip_bytes(path, range(size // 2, size, 50 * KIB))
    repo.run("verify", "--read-data", "--repair")
    assert_restores(repo, "job/2", FILES["job/2"])
    shutil.rmtree(repo.cache)
    assert save(repo, "job/4", files=FILES["job/2"])["bytes_sent"] < 100 * KIB
