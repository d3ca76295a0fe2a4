"""What a mount asks of the store, and what it does when the store fails."""

# These tests choose the moment at which a file is closed.
# ruff: noqa: SIM115

import errno
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mounts import (
    behind_proxy,
    fails_with,
    let_views_expire,
    read_uncached,
    requests_during,
    states_of,
)
from proxy import s3_error
from support import assert_same_tree, run, wait_until
from trees import KIB, MIB, flip_bytes, make_tree, noise, packs_of, refusal


@pytest.fixture
def proxy(s3_repo):
    with behind_proxy(s3_repo) as running:
        yield running


@pytest.fixture
def source(s3_repo, tmp_path):
    tree = make_tree(tmp_path / "source", {"d/small": b"small", "large": noise(MIB)})
    s3_repo.run("save", tree, "job/1")
    return tree


def test_a_new_small_file_takes_three_requests_in_sequence(s3_repo, proxy):
    with s3_repo.mount() as mount:
        counts = []
        for number in range(10):
            with requests_during(proxy) as made:
                (mount.path / str(number)).write_bytes(noise(KIB, number))
            counts.append(len(made))
    # The two checks that follow a commit's PUT go out together.
    assert sorted(counts)[5] <= 4, counts


def test_close_after_fsync_and_an_idle_mount_take_no_request(s3_repo, proxy):
    with s3_repo.mount() as mount:
        file = open(mount.path / "f", "wb", buffering=0)
        file.write(b"data")
        os.fsync(file.fileno())
        with requests_during(proxy) as made:
            file.close()
            time.sleep(2)
    assert not made


def test_concurrent_calls_share_commits(s3_repo, proxy):
    with s3_repo.mount() as mount:
        files = [open(mount.path / str(number), "wb") for number in range(16)]
        for file in files:
            file.write(b"x")
        proxy.delay = 0.1
        with requests_during(proxy) as made, ThreadPoolExecutor(16) as threads:
            list(threads.map(lambda file: file.close(), files))
    assert sum(request.method == "PUT" for request in made) <= 8


def test_a_cached_checkpoint_needs_no_store(s3_repo, proxy, source):
    with s3_repo.mount() as mount:
        make_tree(mount.path / "job/2.tmp", {"f": b"own"})
        (mount.path / "job/2.tmp").rename(mount.path / "job/2")
        let_views_expire()
        proxy.down = True
        with requests_during(proxy) as made:
            assert read_uncached(mount.path / "job/2/f") == b"own"
            assert_same_tree(source, mount.path / "job/1")
            assert not (mount.path / "job/1/absent").exists()
            let_views_expire()
        assert not made


def test_a_copy_of_small_files_is_fetched_in_batches(s3_repo, proxy, tmp_path):
    files = {f"{number:03}": noise(20 * KIB, number) for number in range(400)}
    s3_repo.run("save", make_tree(tmp_path / "source", files), "1")
    with s3_repo.other_host().mount() as mount, requests_during(proxy) as made:
        run("cp", "-a", mount.path / "1", tmp_path / "copy")
    assert_same_tree(tmp_path / "source", tmp_path / "copy")
    assert len(made) < 60


def test_read_ahead_follows_only_sequential_readers(s3_repo, proxy, tmp_path):
    data = noise(48 * MIB)
    s3_repo.run("save", make_tree(tmp_path / "source", {"f": data}), "1")
    with s3_repo.other_host().mount() as mount, open(mount.path / "1/f", "rb", 0) as file:
        with requests_during(proxy) as scattered:
            for offset in (37, 5, 29, 13, 45, 21):
                assert os.pread(file.fileno(), 100, offset * MIB) == data[offset * MIB :][:100]
        assert sum(request.bytes_down for request in scattered) < 4 * MIB
        with requests_during(proxy) as sequential:
            assert file.readall() == data
    assert len(sequential) < 80
    assert sum(request.bytes_down for request in sequential) < 1.1 * len(data)


@pytest.mark.sanitize
def test_a_failed_write_is_remembered_and_the_mount_recovers(s3_repo, proxy):
    with s3_repo.mount("retry-time=300ms") as mount:
        directory = make_tree(mount.path / "x.tmp", {"f": b"old", "g": b"old"})
        files = [open(directory / name, "wb", buffering=0) for name in "fg"]
        proxy.down = True
        for file in files:
            file.write(b"lost")
            with fails_with(errno.EIO):
                file.close()
        with fails_with(errno.EIO):
            (mount.path / "d").mkdir()
        status = s3_repo.json("status", mount.path)
        assert [failure["path"] for failure in status["failures"]] == ["x.tmp/f", "x.tmp/g"]
        assert "stays mounted" in refusal(s3_repo, "umount", mount.path)

        proxy.down = False
        wait_until(lambda: not s3_repo.json("status", mount.path)["pending_changes"], "recovery")
        assert "failed" in refusal(s3_repo.other_host(), "seal", "x.tmp")
        (directory / "g").unlink()
        with open(directory / "f", "ab") as file:
            file.write(b"appended")
        with fails_with(errno.EIO):
            directory.rename(mount.path / "x")
        (directory / "f").write_bytes(b"whole")
        directory.rename(mount.path / "x")
    assert states_of(s3_repo) == {"x": "sealed"}


def test_status_and_umount_need_no_store(s3_repo, proxy):
    with s3_repo.mount("retry-time=300ms") as mount:
        proxy.down = True
        let_views_expire()
        assert s3_repo.json("status", mount.path)["failed_writes"] == 0


def test_a_call_behind_a_long_queue_also_gives_up(s3_repo, proxy):
    denied = s3_error(403, "AccessDenied")
    with s3_repo.mount("async") as mount, open(mount.path / "f", "xb") as file:
        proxy.intercept = lambda request: denied if "/packs/" in request.target else None
        (mount.path / "queued").write_bytes(noise(3 * MIB))
        for number in range(5000):
            os.fchmod(file.fileno(), 0o600 + number % 2)
        with ThreadPoolExecutor(1) as threads:
            try:
                failure = threads.submit(os.fsync, file.fileno()).exception(20)
            finally:
                proxy.intercept = lambda request: None
        assert failure.errno == errno.EIO


def test_umount_reports_a_write_that_the_shell_ignored(s3_repo, proxy):
    with s3_repo.mount("retry-time=300ms") as mount:
        proxy.intercept = lambda request: setattr(
            request, "fault", "reset" if "/packs/" in request.target else None
        )
        run("bash", "-c", 'head -c 3M /dev/urandom > "$0"', mount.path / "f", check=False)
        proxy.intercept = lambda request: None
        result = mount.umount(check=False)
    assert result.returncode == 1
    assert "f: " in result.stderr and "1 write did not reach the store" in result.stderr


@pytest.mark.sanitize
def test_a_caller_that_waits_for_the_store_can_be_interrupted(s3_repo, proxy, source):
    with s3_repo.mount("retry-time=90s") as mount:
        assert (mount.path / "job/1").is_dir()
        proxy.down = True
        sent = len(proxy.requests)
        with subprocess.Popen(["mkdir", mount.path / "d"]) as blocked:
            wait_until(lambda: len(proxy.requests) > sent, "the request")
            assert read_uncached(mount.path / "job/1/d/small") == b"small"
            blocked.send_signal(signal.SIGINT)
            assert blocked.wait(60) == -signal.SIGINT
        proxy.down = False
        (mount.path / "e").mkdir()


def test_signals_do_not_disturb_a_store_that_answers(s3_repo, proxy, source):
    previous = signal.signal(signal.SIGALRM, lambda *_: None)
    with s3_repo.other_host().mount() as mount:
        proxy.delay = 0.02
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        try:
            assert (mount.path / "job/1/large").read_bytes() == noise(MIB)
            (mount.path / "d").mkdir()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)


def test_an_offline_mount_reads_what_is_local_and_never_zeros(s3_repo, proxy, source):
    host = s3_repo.other_host()
    host.run("cat", "job/1/d/small")
    proxy.down = True
    with host.mount("offline") as mount:
        assert (mount.path / "job/1/d/small").read_bytes() == b"small"
        with fails_with(errno.EIO):
            (mount.path / "job/1/large").read_bytes()
        with fails_with(errno.EROFS):
            (mount.path / "d").mkdir()


def test_damage_is_eio_and_is_logged(repo, tmp_path):
    repo.run("save", make_tree(tmp_path / "source", {"f": noise(4 * MIB)}), "1")
    flip_bytes(max(packs_of(repo), key=os.path.getsize), [2 * MIB])
    with repo.other_host().mount() as mount:
        with fails_with(errno.EIO):
            (mount.path / "1/f").read_bytes()
        assert "/1/f: " in mount.log.read_text()


def test_online_compaction_frees_what_leaves_the_trash(repo):
    with repo.mount("compact-every=1", "keep-deleted=0s", "grace=0s") as mount:
        for number in range(4):
            make_tree(mount.path / "x.tmp", {"f": noise(24 * MIB, number)})
            (mount.path / "x.tmp").rename(mount.path / str(number))
            run("rm", "-rf", mount.path / str(number - 1))
        wait_until(lambda: repo.json("compact", "--list"), "a plan", interval=0.2)
        assert read_uncached(mount.path / "3/f") == noise(24 * MIB, 3)
