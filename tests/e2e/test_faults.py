"""A store that misbehaves or goes away, and many processes at once."""

import collections
import concurrent.futures
import errno
import itertools
import os
import random
import shutil
import subprocess
import time

import pytest

from history import (
    AT_ONCE,
    assert_restores,
    assert_sound,
    contents,
    files_of,
    last_commit,
    publish,
    save,
    source_of,
)
from proxy import FAULTS, Proxy, Reply
from support import TIMEOUT, run, wait_until
from trees import KIB, MIB, names_of, need_root


@pytest.fixture
def proxy(minio):
    with Proxy(minio["AWS_ENDPOINT_URL"]) as proxy:
        proxy.stall = 0.2
        yield proxy


@pytest.fixture
def behind_proxy(new_host, minio, proxy):
    return new_host(minio | {"AWS_ENDPOINT_URL": proxy.url})


def varied(name):
    return contents(name, MIB if name.endswith(("0", "3")) else 50 * KIB)


@pytest.mark.parametrize("encrypt", [False, True], ids=["plain", "encrypted"])
def test_all_work_completes_when_a_fifth_of_requests_fail(behind_proxy, proxy, encrypt):
    proxy.fault_rate = 0.2
    host = behind_proxy.init(encrypt)
    for number in range(3):
        save(host, f"job/{number}", files=varied(f"job/{number}"))
    with host.other_host().mount() as mount:
        for name in ("job/3", "job/4"):
            publish(mount, name, varied(name))
        assert files_of(mount.path / "job/0") == varied("job/0")
    host.run("forget", "job/0", "job/1")
    host.other_host().run("compact", *AT_ONCE)
    assert names_of(host) == ["job/2", "job/3", "job/4"]
    assert_sound(host, [], varied)
    assert len(proxy.injected) >= len(FAULTS) - 1


@pytest.mark.parametrize(
    "outage, retry_time", [(4, "1s"), pytest.param(120, "60s", marks=pytest.mark.long)]
)
def test_a_mount_recovers_from_an_outage(behind_proxy, proxy, outage, retry_time):
    host = behind_proxy.init()
    with host.mount(f"retry-time={retry_time}") as mount:
        publish(mount, "job/1")
        proxy.down, end = True, time.monotonic() + outage
        with pytest.raises(OSError) as failure:
            (mount.path / "job/refused.tmp").mkdir()
        assert failure.value.errno == errno.EIO
        while time.monotonic() < end:
            assert files_of(mount.path / "job/1") == contents("job/1")
            time.sleep(0.5)
        proxy.down = False
        publish(mount, "job/2")
    assert_sound(host, ["job/1", "job/2"])


def test_an_outage_shorter_than_the_retry_time_fails_nothing(behind_proxy, proxy):
    host = behind_proxy.init()
    with host.mount() as mount, concurrent.futures.ThreadPoolExecutor() as pool:
        proxy.down = True
        publishing = pool.submit(publish, mount, "job/1")
        wait_until(lambda: proxy.injected["reset"] > 4, "retries")
        proxy.down = False
        publishing.result()
    assert_sound(host, ["job/1"])


@pytest.mark.parametrize(
    "command",
    [("cat", "job/0/own"), ("cp", "/etc/passwd", ".")],
    ids=["read", "write"],
)
def test_a_reader_or_writer_that_waits_for_the_store_can_be_interrupted(
    behind_proxy, proxy, command
):
    host = behind_proxy.init()
    save(host, "job/0", files=varied("job/0"))
    with host.other_host().mount("retry-time=1h") as mount:
        os.stat(mount.path / "job/0/own")
        proxy.down = True
        caller = subprocess.Popen(command, cwd=mount.path, stdout=subprocess.DEVNULL)
        wait_until(lambda: proxy.injected["reset"] > 2, "retries")
        caller.terminate()
        assert caller.wait(30) != 0
        proxy.down = False
        mount.umount(check=False)


@pytest.mark.parametrize("folder", ["packs", "log", "base"])
def test_compaction_stops_at_an_incomplete_listing(behind_proxy, proxy, folder):
    host = behind_proxy.init()
    save(host, "job/0", files=varied("job/0"))
    cut = Reply(200, b"<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>")

    def cut_listings(request):
        return cut if "list-type" in request.target and folder in request.target else None

    proxy.intercept = cut_listings
    proxy.requests.clear()
    result = host.run("compact", *AT_ONCE, "--keep-unfinished=0s", "--retry-time=0s", check=False)
    assert result.returncode != 0
    assert not [request for request in proxy.requests if request.method in ("DELETE", "POST")]
    proxy.intercept = lambda request: None
    assert_sound(host, ["job/0"], varied)


def test_a_store_that_fills_up(new_host, tmp_path):
    need_root()
    run("mount", "-t", "tmpfs", "-o", "size=5m", "tmpfs", tmp_path)
    try:
        host = new_host({"CKPTFS_REPO": str(tmp_path)}).init()
        save(host, "job/0", files=varied("job/0"))
        source = source_of(host, varied("job/3") | {"more": os.urandom(4 * MIB)})
        assert "No space left" in host.refusal("save", source, "job/3")
        assert names_of(host) == ["job/0"]
        run("mount", "-o", "remount,size=20m", tmp_path)
        save(host, "job/3", files=varied("job/3"))
        assert_sound(host, ["job/0", "job/3"], varied)
    finally:
        run("umount", "--lazy", tmp_path)


@pytest.mark.parametrize("commits_since", [0, 3])
def test_a_store_that_is_put_back_from_an_older_copy(repo, tmp_path, commits_since):
    save(repo, "job/1", files=varied("job/1"))
    shutil.copytree(repo.url, tmp_path / "copy")
    source = source_of(repo, varied("job/3"))
    repo.run("save", source, "job/3")
    shutil.rmtree(repo.url)
    shutil.copytree(tmp_path / "copy", repo.url)
    others = [f"other/{number + 4}" for number in range(commits_since)]
    for name in others:
        save(repo.other_host(), name, files=varied(name))

    assert "rolled back" in repo.run("save", source, "job/3").stderr
    assert_sound(repo, ["job/1", "job/3", *others], varied)


class Crowd:
    """Writers that keep their last few checkpoints, beside readers and a compactor."""

    KEPT = 4

    def __init__(self, repo, seconds):
        self.repo = repo
        self.end = time.monotonic() + seconds
        self.kept = collections.defaultdict(list)
        self.longest_wait = 0

    @staticmethod
    def contents(name):
        return contents(name, 500 * KIB if name.endswith("7") else 20 * KIB)

    def is_over(self):
        return time.monotonic() > self.end

    def keep_checkpointing(self, job, host, write):
        for count in itertools.count(1):
            name, began = f"{job}/{count}", time.monotonic()
            write(name)
            self.longest_wait = max(self.longest_wait, time.monotonic() - began)
            self.kept[job].append(name)
            if len(self.kept[job]) == 2 * self.KEPT:
                doomed, self.kept[job] = self.kept[job][: self.KEPT], self.kept[job][self.KEPT :]
                host.run("forget", "-q", *doomed)
            if self.is_over():
                return count

    def save(self, job):
        host = self.repo.other_host()
        return self.keep_checkpointing(
            job, host, lambda name: save(host, name, files=self.contents(name))
        )

    def write_through_a_mount(self, job):
        host = self.repo.other_host()
        with host.mount() as mount:
            return self.keep_checkpointing(
                job, host, lambda name: publish(mount, name, self.contents(name))
            )

    def read(self):
        host = self.repo.other_host()
        while not self.is_over():
            job = random.choice(list(self.kept) or [None])
            for name in self.kept[job][-1:] if job else []:
                try:
                    assert_restores(host, name, self.contents(name))
                except AssertionError as failure:
                    if "differs" in str(failure) or name in self.kept[job]:
                        raise
            time.sleep(0.2)

    def compact(self):
        host = self.repo.other_host()
        while not self.is_over():
            host.run("compact", *AT_ONCE)
            time.sleep(1)


@pytest.mark.parametrize("seconds", [8, pytest.param(600, marks=pytest.mark.long)])
def test_sixteen_writers_with_a_compactor_and_readers(repo, seconds):
    crowd, began = Crowd(repo, seconds), time.monotonic()
    with concurrent.futures.ThreadPoolExecutor(19) as pool:
        savers = [pool.submit(crowd.save, f"saver-{i}") for i in range(8)]
        mounts = [pool.submit(crowd.write_through_a_mount, f"mount-{i}") for i in range(8)]
        for other in [pool.submit(work) for work in (crowd.read, crowd.read, crowd.compact)]:
            other.result(seconds + TIMEOUT)
    print(f"{last_commit(repo) / (time.monotonic() - began):.0f} commits a second")
    print(f"the slowest checkpoint took {crowd.longest_wait:.1f} s")
    for writers in (savers, mounts):
        counts = [writer.result() for writer in writers]
        print("checkpoints:", counts)
        assert min(counts) >= max(counts) // 4, "somebody starved"
    kept = {name for names in crowd.kept.values() for name in names}
    assert set(names_of(repo)) == kept
    assert_sound(repo, kept, crowd.contents)
