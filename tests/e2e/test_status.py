"""`ckptfs status`."""

import datetime

import pytest

from mounts import read_uncached
from support import deps, run
from trees import MIB, noise, refusal


@pytest.fixture
def mount(repo):
    repo.env["CKPTFS_CACHE_DIR"] = f"{repo.home}/one,{repo.home}/two"
    with repo.mount(path=repo.home / 'a "quoted" name') as mounted:
        (mounted.path / "f").write_bytes(noise(2 * MIB))
        read_uncached(mounted.path / "f")
        yield mounted


@pytest.mark.sanitize
def test_json_counts_what_the_mount_did(repo, mount):
    status = repo.json("status", mount.path)
    assert (status["mount_point"], status["pid"]) == (str(mount.path), mount.process.pid)
    assert (status["pending_bytes"], status["failed_writes"], status["failures"]) == (0, 0, [])
    started, committed = (
        datetime.datetime.fromisoformat(status[key]) for key in ("started_at", "last_commit_at")
    )
    assert started <= committed
    assert status["commits"] > 0 and status["store"]["bytes_sent"] > 2 * MIB
    assert len(status["cache"]) == 2
    assert sum(disk["hit_bytes"] for disk in status["cache"]) >= 2 * MIB


def test_text(repo, mount):
    text = repo.run("status", mount.path).stdout
    assert repo.url in text and "Failed writes  0" in text and f"{repo.home}/two" in text


def test_promtool_accepts_the_metrics(repo, mount):
    metrics = repo.run("status", "--prometheus", mount.path).stdout
    assert f'ckptfs_failed_writes{{mount="{repo.home}/a \\"quoted\\" name"}} 0\n' in metrics
    # Unpacked, since installing the package would start a server.
    prefix = deps("deps_apt_unpack", "prometheus")
    run(f"{prefix}/usr/bin/promtool", "check", "metrics", input=metrics)


def test_a_directory_outside_any_mount_is_refused(repo, tmp_path):
    assert "not in a ckptfs mount" in refusal(repo, "status", tmp_path)
