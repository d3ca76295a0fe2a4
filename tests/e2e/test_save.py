"""`ckptfs save`: what it keeps, what it skips, and that it is whole or absent."""

import mmap
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import TIMEOUT, assert_same_tree, describe_tree, run, wait_until
from trees import (
    KIB,
    MIB,
    UNPRIVILEGED,
    make_tree,
    make_varied_tree,
    names_of,
    noise,
    packs_of,
    refusal,
    restored,
    settle,
)


@pytest.fixture
def source(tmp_path):
    make_tree(tmp_path / "source", {"a": noise(MIB, 1), "d/b": noise(100, 2), "d/c": noise(KIB, 3)})
    settle()
    return tmp_path / "source"


@pytest.mark.sanitize
def test_keeps_all_that_tar_would(repo, tmp_path):
    source = make_varied_tree(tmp_path / "source")
    saved = repo.json("save", source, "job/chk-1")
    copy = restored(repo.other_host(), "job/chk-1")
    assert_same_tree(source, copy)
    assert (copy / "sparse").stat().st_blocks * 512 < MIB
    (listed,) = repo.json("list")
    assert listed.items() <= saved.items()
    assert listed["files"] == sum(e["mode"][0] != "d" for e in describe_tree(source).values())


def test_save_mount_compact_and_restore_on_every_store(any_repo, tmp_path):
    source = make_tree(tmp_path / "source", {"kept": noise(3 * MIB), "d/small": b"small"})
    for number in (1, 2):
        (source / "state").write_bytes(noise(6 * MIB, number))
        any_repo.run("save", source, f"job/chk-{number}")
    with any_repo.mount() as mount:
        (source / "state").write_bytes(noise(6 * MIB, 3))
        run("cp", "-a", source, mount.path / "job/chk-3.tmp")
        (mount.path / "job/chk-3.tmp").rename(mount.path / "job/chk-3")
    any_repo.run("forget", "job/chk-1", "job/chk-2")
    assert any_repo.stats("compact", "--keep-deleted=0", "--grace=0")["deletes"] > 0
    any_repo.run("verify", "--read-data")
    assert_same_tree(source, restored(any_repo.other_host(), "job/@latest"))
    with any_repo.other_host().mount() as mount:
        assert_same_tree(source, mount.path / "job/chk-3")


def test_one_file_even_through_a_symlink(repo, source, tmp_path):
    (tmp_path / "link").symlink_to(source / "a")
    repo.run("save", source / "a", "plain")
    repo.run("save", tmp_path / "link", "linked")
    repo.run("save", "--as", "other", source / "a", "renamed")
    for name in ("plain/a", "linked/link", "renamed/other"):
        assert_same_file(source / "a", restored(repo, name))


def assert_same_file(a, b):
    assert a.read_bytes() == b.read_bytes()
    assert (a.stat().st_mode, a.stat().st_mtime_ns) == (b.stat().st_mode, b.stat().st_mtime_ns)


@pytest.mark.sanitize
@pytest.mark.parametrize("size", [0, 1, 9 * MIB])
def test_streams(repo, tmp_path, size):
    data = noise(size)
    (tmp_path / "data").write_bytes(data)
    repo.run("save", "--as", "dump", "-", "piped", input=data)
    repo.run("save", "--as", "dump", "produced", "--", "cat", tmp_path / "data")
    for name in ("piped", "produced"):
        assert repo.other_host().run("cat", f"{name}/dump", text=False).stdout == data


def test_a_fifo_is_a_stream(repo, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    assert "--as" in refusal(repo, "save", tmp_path / "fifo", "x")
    with repo.popen("save", "--as", "dump", tmp_path / "fifo", "x") as save:
        (tmp_path / "fifo").write_text("late")
    assert save.returncode == 0
    assert repo.run("cat", "x/dump").stdout == "late"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["sh", "-c", "echo half; exit 3"], "status 3"),
        (["sh", "-c", "echo half; kill -9 $$"], "signal 9"),
        (["sh", "-c", "echo all; exec >&-; sleep 0.1; exit 1"], "status 1"),
        (["no-such-program"], "no-such-program"),
    ],
)
def test_a_producer_that_fails_leaves_no_checkpoint(repo, command, cause):
    assert cause in refusal(repo, "save", "--as", "dump", "x", "--", *command)
    assert names_of(repo) == []


def test_a_failed_upload_stops_the_producer(repo, tmp_path):
    script = f"echo $$ >{tmp_path}/pid; mv {repo.url} {repo.url}.gone; cat /dev/urandom; sleep 999"
    result = repo.run(
        "save", "--retry-time=0", "--as", "f", "x", "--", "sh", "-c", script, check=False
    )
    assert result.returncode != 0
    assert not os.path.exists(f"/proc/{int((tmp_path / 'pid').read_text())}")


def test_the_producer_does_not_get_the_password(new_host):
    host = new_host()
    host.env["CKPTFS_PASSWORD"] = "correct horse"
    host.run("init", "--encrypt")
    host.run("save", "--as", "env", "x", "--", "env")
    assert "correct horse" not in host.run("cat", "x/env").stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_waiting_save_and_its_producer(repo, tmp_path, number):
    pid = tmp_path / "pid"
    script = f"echo half; echo $$ >{pid}; exec sleep 999"
    save = repo.popen("save", "--as", "f", "x", "--", "sh", "-c", script)
    wait_until(lambda: pid.exists() and pid.read_text(), "the producer")
    save.send_signal(number)
    assert save.wait(TIMEOUT) == 128 + number
    assert not os.path.exists(f"/proc/{int(pid.read_text())}")
    assert names_of(repo) == []


def test_sigint_at_any_moment_leaves_it_whole_or_absent(repo, source):
    for step in range(14):
        save = repo.popen("save", source, f"x{step}", stderr=subprocess.DEVNULL)
        try:
            save.wait(0.01 * 1.4**step)
        except subprocess.TimeoutExpired:
            save.send_signal(signal.SIGINT)
        assert (save.wait(TIMEOUT) == 0) == (f"x{step}" in names_of(repo))
    for name in names_of(repo):
        assert_same_tree(source, restored(repo, name))


def test_bad_names_are_refused_before_anything_is_read(repo, source, tmp_path):
    repo.run("save", source, "job/chk-1")
    causes = {
        "job/chk-1": "exists",
        "job": "exists",
        "job/chk-1/inside": "is a checkpoint",
        "job/../x": "..",
        "/": "name",
        "n" * 256: "255 bytes",
    }
    for name, cause in causes.items():
        assert cause in refusal(repo, "save", "--as", "f", name, "--", "touch", tmp_path / "ran")
    assert "--as" in refusal(repo, "save", "--as", "a/b", "x", "--", "touch", tmp_path / "ran")
    assert not (tmp_path / "ran").exists()
    assert names_of(repo) == ["job/chk-1"]


def test_of_two_saves_to_one_name_one_wins(repo, tmp_path):
    first = repo.popen("save", "--as", "f", "-", "x", stdin=subprocess.PIPE)
    first.stdin.write(noise(2 * MIB))
    repo.other_host().run("save", "--as", "f", "-", "x", input="second")
    first.communicate()
    assert first.returncode == 1
    assert repo.run("cat", "x/f").stdout == "second"


@pytest.mark.parametrize("victim", ["a", "d"])
def test_a_missing_or_unreadable_source_fails_and_is_named(repo, source, victim):
    assert "absent" in refusal(repo, "save", source / "absent", "x")
    (source / victim).chmod(0)
    repo.wrapper = UNPRIVILEGED
    for options in ([], ["--dry-run", "--quiet"]):
        assert f"{source / victim}: " in refusal(repo, "save", *options, source, "x")
    assert names_of(repo) == []


def test_a_file_that_keeps_changing_fails_the_save(repo, source):
    (source / "log").write_bytes(noise(16 * MIB))
    with subprocess.Popen(["sh", "-c", f"while :; do echo; done >>{source}/log"]) as writer:
        try:
            result = repo.run("save", "--limit-upload=100M", source, "x", check=False)
        finally:
            writer.kill()
    if result.returncode == 0:  # the writer got no turn on a processor during one attempt
        assert (source / "log").read_bytes().startswith(restored(repo, "x/log").read_bytes())
    else:
        assert f"{source}/log: it keeps changing" in result.stderr
        assert names_of(repo) == []


def save_slowly(repo, source, meanwhile):
    """Calls meanwhile() once the save has begun to upload a large file, and not yet read it all."""
    (source / "big").write_bytes(noise(96 * MIB))
    before = packs_of(repo)
    command = ("save", "--uploads=1", "--limit-upload=64M", source, "x")
    save = repo.popen(*command, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: packs_of(repo) - before, "the first pack", interval=0.001)
    meanwhile()
    return save.communicate()[1]


def test_a_file_that_changes_once_is_read_again(repo, source):
    def rewrite_both_ends():
        with (source / "big").open("r+b") as file:
            file.write(b"new")
            file.seek(0, os.SEEK_END)
            file.write(b"new")

    assert save_slowly(repo, source, rewrite_both_ends) == ""
    assert_same_tree(source / "d", restored(repo, "x/d"))
    run("cmp", source / "big", restored(repo, "x/big"))


def test_a_file_that_vanishes_fails_the_save(repo, source):
    assert "big: it vanished" in save_slowly(repo, source, lambda: (source / "big").unlink())
    assert names_of(repo) == []


@pytest.mark.sanitize
def test_unchanged_files_are_not_read_again(repo, source):
    assert repo.json("save", source, "1")["files_read"] == 3
    unchanged = repo.json("save", source, "2")
    assert unchanged["files_read"] == 0
    assert unchanged["uploaded_bytes"] < 2 * KIB
    assert repo.json("save", "--reread", source, "3")["files_read"] == 3
    (source / "d/b").write_bytes(b"changed")
    assert repo.json("save", source, "4")["files_read"] == 1
    assert_same_tree(source, restored(repo.other_host(), "4"))


def test_a_rewrite_that_hides_its_time_is_noticed(repo, source):
    before = (source / "a").stat()
    repo.run("save", source, "1")
    (source / "a").write_bytes(noise(MIB, 99))
    os.utime(source / "a", ns=(before.st_atime_ns, before.st_mtime_ns))
    repo.run("save", source, "2")
    assert_same_tree(source, restored(repo, "2"))


def test_a_file_that_is_written_through_a_mapping_is_never_trusted(repo, source):
    with (source / "a").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0:3] = b"one"
        settle()
        repo.run("save", source, "1")
        memory[0:3] = b"two"  # the page is dirty already, so no time moves
        repo.run("save", source, "2")
    assert restored(repo, "2/a").read_bytes()[:3] == b"two"


def test_a_mapped_write_in_memory_is_noticed(repo):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        source = make_tree(Path(directory), {"a": b"one"})
        settle()
        repo.run("save", source, "1")
        with (source / "a").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            assert memory[0:3] == b"one"  # maps the page writable, so the store moves no time
            memory[0:3] = b"two"
        repo.run("save", source, "2")
    assert repo.run("cat", "2/a").stdout == "two"


def test_new_metadata_reuses_the_chunks(repo, source):
    repo.run("save", source, "1")
    (source / "a").chmod(0o600)
    os.setxattr(source / "a", "user.note", b"new")
    settle()
    assert repo.json("save", source, "2")["uploaded_bytes"] < 4 * KIB
    repo.run("save", source, "3")
    for name in ("2", "3"):
        assert_same_tree(source, restored(repo, name))


def test_what_compaction_took_is_read_again(repo, source):
    repo.run("save", source, "1")
    repo.run("save", source, "2")
    other = repo.other_host()
    other.run("forget", "1", "2")
    other.run("compact", "--keep-deleted=0", "--grace=0")
    repo.run("save", source, "3")
    assert_same_tree(source, restored(repo.other_host(), "3"))


def test_what_compaction_takes_during_the_save_is_read_again(repo, source):
    def take_it():
        other.run("forget", "1")
        other.run("compact", "--keep-deleted=0", "--grace=0")

    other = repo.other_host()
    (source / "a").write_bytes(noise(5 * MIB, 1))
    settle()
    repo.run("save", source, "1")
    for home in repo.cache.glob("*/homes/*"):
        home.unlink()
    assert save_slowly(repo, source, take_it) == ""
    assert_same_tree(source, restored(repo.other_host(), "x"))


def make_rocksdb_checkpoint(database, checkpoint):
    make_tree(checkpoint, {"CURRENT": b"MANIFEST-000001\n", "MANIFEST-000001": b"m"})
    for file in database.iterdir():
        os.link(file, checkpoint / file.name)
    return checkpoint


def test_rocksdb_files_are_recognised_in_each_new_directory(repo, tmp_path):
    database = make_tree(tmp_path / "db", {"01.sst": noise(MIB, 1), "02.blob": noise(MIB, 2)})
    settle()
    repo.run("save", make_rocksdb_checkpoint(database, tmp_path / "1"), "1")
    shutil.rmtree(tmp_path / "1")
    make_tree(database, {"03.sst": noise(100 * KIB, 3)})
    (database / "01.sst").chmod(0o400)
    os.setxattr(database / "02.blob", "user.note", b"new")
    second = make_rocksdb_checkpoint(database, tmp_path / "2")
    assert repo.json("save", second, "2")["bytes_read"] < 101 * KIB
    assert_same_tree(second, restored(repo, "2"))


def test_a_time_too_close_to_the_save_is_not_trusted(repo, tmp_path):
    database = make_tree(tmp_path / "db", {"01.sst": b"one"})
    checkpoint = make_rocksdb_checkpoint(database, tmp_path / "1")
    now = (database / "01.sst").stat().st_mtime_ns + 3600 * 10**9
    os.utime(database / "01.sst", ns=(now, now))
    repo.run("save", checkpoint, "1")
    (database / "01.sst").write_bytes(b"two")
    os.utime(database / "01.sst", ns=(now, now))
    repo.run("save", checkpoint, "2")
    assert repo.run("cat", "2/01.sst").stdout == "two"


def test_exclude(repo, tmp_path):
    kept = ["a", "d/tmp/x", "d/cache", "d/e/f.bak"]
    dropped = ["x.log", "d/e/y.log", "tmp/x", "cache/x", "d/f.bak"]
    dropped += ["typed/x", "absolute/x", "x.o", "d/e/x.o"]
    source = make_tree(tmp_path / "source", dict.fromkeys(kept + dropped, b""))
    patterns = ["*.log", "/tmp", "cache/", "./d/*.bak", "source/typed", f"{source}/abs*", "**/*.o"]
    repo.run("save", *(f"--exclude={pattern}" for pattern in patterns), "source", "x", cwd=tmp_path)
    copy = restored(repo, "x")
    assert {str(p.relative_to(copy)) for p in copy.rglob("*") if p.is_file()} == set(kept)


def test_dry_run_lists_what_would_be_read_and_sends_nothing(repo, source):
    repo.run("save", source, "1")
    (source / "d/new").write_bytes(noise(MIB, 7))
    assert repo.run("save", "-n", source, "2").stdout.splitlines()[:-1] == [f"{source}/d/new"]
    assert repo.stats("save", "--dry-run", source, "2")["puts"] == 0
    assert names_of(repo) == ["1"]


def test_leaves_out_the_repository_the_cache_and_sockets(new_host, source):
    host = new_host()
    host.env |= {"CKPTFS_REPO": f"{source}/repo", "CKPTFS_CACHE_DIR": f"{source}/d/cache"}
    host.init()
    with socket.socket(socket.AF_UNIX) as listener:
        directory = os.open(source, os.O_PATH)
        listener.bind(f"/proc/self/fd/{directory}/socket")
        os.close(directory)
    assert host.run("save", source, "x").stderr.count("left out") == 3
    assert host.run("ls", "-R", "x").stdout.split() == ["a", "d", "d/b", "d/c"]
    assert "repository" in refusal(host, "save", source / "repo", "y")


def test_paths_longer_than_path_max_and_the_limit_on_depth(repo, tmp_path):
    def nest(top, name, depth):
        top.mkdir()
        script = f"for i in $(seq {depth}); do mkdir {name} && cd {name}; done"
        run("bash", "-c", f"{script}; echo end >f; ln -s f l", cwd=top)
        return top

    repo.run("save", nest(tmp_path / "long", "n" * 200, 30), "long")
    found = run(
        "find",
        restored(repo, "long"),
        "-name",
        "l",
        "-execdir",
        "cat",
        "{}",
        ";",
        env={"PATH": os.defpath},
    )
    assert found.stdout == "end\n"
    assert "512 deep" in refusal(repo, "save", nest(tmp_path / "deep", "d", 520), "deep")
