"""Local recovery: the cache is used when it can be, and never gives wrong bytes."""

import os
import shutil
import subprocess

import pytest

from proxy import Proxy
from support import TIMEOUT, assert_same_tree, run, wait_until
from trees import MIB, flip_bytes, make_tree, need_root, noise, refusal, restored

DATA = 24 * MIB


@pytest.fixture
def disks(repo):
    disks = [repo.home / name for name in "abc"]
    repo.env["CKPTFS_CACHE_DIR"] = ",".join(map(str, disks))
    return disks


@pytest.fixture
def source(repo, disks, tmp_path):
    """Saved as `job/x`. Its chunks lie on several disks."""
    source = make_tree(tmp_path / "source", {f"d{i % 3}/{i}": noise(2 * MIB, i) for i in range(12)})
    repo.run("save", source, "job/x")
    return source


def fetched(host, name, source, *options):
    """Restores, checks the result, and returns how many bytes came from the store."""
    destination = host.fresh_path("restored")
    report = host.json("restore", *options, name, destination)
    assert_same_tree(source, destination)
    assert report["cache_bytes"] + report["store_bytes"] == report["full_bytes"]
    return report["store_bytes"]


def local_bytes(host, name):
    return host.json("cache", "status", name)["local_bytes"]


def chunk_files(disks):
    return [path for disk in disks for path in disk.glob("*/homes/*")]


def test_what_was_just_saved_needs_no_pack(repo, source):
    shutil.rmtree(f"{repo.url}/packs")
    assert fetched(repo, "job/x", source) == 0
    with repo.mount() as mount:
        assert_same_tree(source, mount.path / "job/x")


@pytest.mark.sanitize
def test_status_warm_and_clear(repo, source):
    status = repo.json("cache", "status", "job/x")
    shares = [disk["local_bytes"] for disk in status["directories"]]
    assert status["data_bytes"] == status["local_bytes"] == sum(shares) == DATA
    assert max(shares) < DATA
    assert "(100%)" in repo.run("cache", "status", "job/x").stdout

    assert repo.json("cache", "clear")["freed_bytes"] >= DATA
    assert local_bytes(repo, "job/x") == 0
    assert repo.json("cache", "warm", "job/@latest")["store_bytes"] == DATA
    assert repo.json("cache", "warm", "job/@latest")["store_bytes"] == 0
    assert fetched(repo, "job/x", source) == 0


def test_a_save_after_clear_fills_the_cache_again(repo, source):
    repo.run("save", source, "job/y")
    repo.run("cache", "clear")
    repo.run("save", source, "job/z")
    assert fetched(repo, "job/z", source) == 0


def test_a_restore_fills_the_cache(repo, source):
    host = repo.other_host()
    assert fetched(host, "job/x", source) == DATA
    assert fetched(host, "job/x", source) == 0


@pytest.mark.sanitize
def test_damaged_cache_files_are_fetched_again_and_mended(repo, disks, source):
    victim = max(chunk_files(disks), key=lambda path: path.stat().st_blocks)
    size = victim.stat().st_size
    for damage in (
        lambda: flip_bytes(victim, range(0, size, MIB // 2)),
        lambda: os.truncate(victim, 1000),
        lambda: victim.write_bytes(noise(size, 99)),
        victim.unlink,
    ):
        damage()
        assert 0 < fetched(repo, "job/x", source) < DATA
        assert fetched(repo, "job/x", source) == 0


def test_any_one_directory_can_be_lost(repo, disks, source):
    for index, disk in enumerate(disks):
        share = repo.json("cache", "status", "job/x")["directories"][index]["local_bytes"]
        shutil.rmtree(disk)
        assert fetched(repo, "job/x", source) == share
        assert repo.json("save", source, f"job/after-{index}")["uploaded_bytes"] < MIB // 16


def test_a_directory_that_cannot_be_used_is_reported_and_passed_over(repo, disks, source):
    shutil.rmtree(disks[0])
    disks[0].touch()
    assert fetched(repo, "job/x", source) < DATA
    directories = repo.json("cache", "status")["directories"]
    assert [disk["healthy"] for disk in directories] == [False, True, True]


def test_directories_removed_in_mid_read(repo, disks, tmp_path):
    data = noise(100 * MIB)
    repo.run("save", "--as", "f", "-", "x", input=data)
    with repo.popen("cat", "x/f", stdout=subprocess.PIPE) as cat:
        start = cat.stdout.read(MIB)
        for disk in disks:
            shutil.rmtree(disk, ignore_errors=True)
        same = start + cat.stdout.read() == data
    assert same
    assert cat.returncode == 0


@pytest.mark.parametrize("size", ["16k", "64k", "4m"])
def test_a_full_cache_disk_fails_nothing(repo, tmp_path, size):
    need_root()
    source = make_tree(tmp_path / "source", {"a": noise(DATA), "b": b"b"})
    script = f"""mkdir {repo.cache} && mount -t tmpfs -o size={size} none {repo.cache} &&
        "$0" save "$1" x && "$0" save "$1" y && "$0" restore y "$2" && ! "$0" cache warm y"""
    result = repo.execute(
        "unshare", "-m", "sh", "-c", script, repo.program, source, tmp_path / "copy"
    )
    assert_same_tree(source, tmp_path / "copy")
    assert "could keep only" in result.stderr


def test_the_newest_checkpoint_outlasts_older_ones_and_a_large_read(repo, tmp_path):
    repo.env["CKPTFS_CACHE_SIZE"] = "48M"
    repo.other_host().run("save", "--as", "f", "-", "large", input=noise(100 * MIB))
    repo.run("save", "--as", "f", "-", "quiet/1", input=noise(8 * MIB, 100))
    for number in range(1, 8):
        repo.run("save", "--as", "f", "-", f"busy/{number}", input=noise(8 * MIB, number))
    repo.run("cat", "large/f", stdout=subprocess.DEVNULL)
    assert local_bytes(repo, "quiet/1") == local_bytes(repo, "busy/7") == 8 * MIB
    assert repo.json("cache", "status")["directories"][0]["used_bytes"] <= 48 * MIB


def test_offline(repo, disks, source, tmp_path):
    repo.other_host().run("save", "--as", "f", "-", "remote", input=noise(MIB, 77))
    repo.run("ls", "remote")
    os.rename(repo.url, f"{repo.url}.gone")
    assert fetched(repo, "job/@latest", source, "--offline") == 0
    assert "offline" in repo.run("list", "--offline").stderr
    with repo.mount("offline") as mount:
        assert_same_tree(source, mount.path / "job/x")

    result = repo.run("restore", "--offline", "remote", tmp_path / "copy", check=False)
    assert result.returncode != 0
    assert "remote/f" in result.stderr
    assert not (tmp_path / "copy").exists()
    assert repo.run("save", "--offline", source, "new", check=False).returncode != 0


def test_offline_passes_over_a_damaged_copy_of_the_config(repo, disks, source):
    [config] = disks[0].glob("*/state/config")
    config.write_bytes(b"")
    assert fetched(repo, "job/x", source, "--offline") == 0


def test_offline_after_the_mount_was_killed(repo, tmp_path):
    source = make_tree(tmp_path / "source", {"a": noise(6 * MIB), "d/b": b"b"})
    with repo.mount() as mount:
        run("cp", "-a", source, mount.path / "x.tmp")
        (mount.path / "x.tmp").rename(mount.path / "x")
        wait_until(lambda: local_bytes(repo, "x") > 6 * MIB, "the cache")
        mount.kill()
    assert fetched(repo, "x", source, "--offline") == 0


def test_an_unreachable_store_names_the_option(s3_repo, tmp_path):
    source = make_tree(tmp_path / "source", {"a": noise(MIB)})
    with Proxy(s3_repo.env["AWS_ENDPOINT_URL"]) as proxy:
        s3_repo.env["AWS_ENDPOINT_URL"] = proxy.url
        s3_repo.run("save", source, "x")
        proxy.down = True
        assert "--offline" in refusal(s3_repo, "restore", "--retry-time=0", "x", tmp_path / "copy")
        assert fetched(s3_repo, "x", source, "--offline") == 0


@pytest.mark.sanitize
def test_many_processes_share_the_cache(repo, source):
    copies = [repo.fresh_path("copy") for _ in range(3)]
    commands = [("restore", "job/x", copy) for copy in copies]
    commands += [("cache", "clear"), ("save", source, "job/y"), ("save", "--reread", source, "z")]
    processes = [repo.popen(*command) for command in commands]
    assert [process.wait(TIMEOUT) for process in processes] == [0] * len(commands)
    for copy in (*copies, restored(repo, "job/y"), restored(repo, "z")):
        assert_same_tree(source, copy)


def test_a_standby_follows_new_checkpoints(repo, tmp_path):
    standby = repo.other_host()
    follower = standby.popen("cache", "warm", "--follow", "job", stdout=subprocess.PIPE, text=True)
    try:
        for number in (1, 2):
            source = make_tree(tmp_path / str(number), {"a": noise(2 * MIB, number)})
            repo.run("save", source, f"job/{number}")
            assert f"warmed job/{number}" in follower.stdout.readline()
        wait_until(lambda: local_bytes(standby, "job/2") == 2 * MIB, "the cache")
        assert fetched(standby, "job/@latest", source, "--offline") == 0
    finally:
        follower.terminate()
    assert follower.wait(TIMEOUT) == 0
