"""A real Flink job checkpoints into the mount, loses its hosts, and restores on another."""

import contextlib

import pytest

import flink
import records
from namespaces import private_mounts
from support import wait_until

KEYS = 20_000
BACKENDS = pytest.mark.parametrize(
    "backend", [flink.HEAP, flink.INCREMENTAL], ids=["heap", "rocksdb"]
)


class Driver:
    """Feeds a job, and knows what its state should be."""

    def __init__(self, job):
        self.job = job
        self.rounds = records.rounds(KEYS)
        self.state = {}

    def advance(self):
        changes = dict(next(self.rounds))
        self.job.put(changes.items())
        self.state = self.state | changes
        return self.state


def run_until_lost(mounts, backend):
    """The JobManager uses the first mount, the TaskManager the last. All are killed in the end.

    Returns the last checkpoint and a savepoint, each with the state that it should hold.
    """
    root, coordinator = mounts[0].path, mounts[0].host
    wrappers = (coordinator.wrapper, mounts[-1].host.wrapper)
    with flink.Job(root / "jobs", backend, wrappers=wrappers) as job:
        driver = Driver(job)
        for _ in range(2):
            saved_state = driver.advance()
            job.checkpoint()
        savepoint = job.savepoint(root / "savepoints")
        last_state = driver.advance()
        checkpoint, _ = job.checkpoint()

        def retains_one():
            names = coordinator.execute("ls", checkpoint.parent).stdout.split()
            return names == [checkpoint.name, "shared", "taskowned"]

        wait_until(retains_one, "Flink to delete the older checkpoints")
        driver.advance()  # in no checkpoint, so it must not come back
        for mount in mounts:
            mount.kill()
    return {checkpoint: last_state, savepoint: saved_state}


def assert_restores(host, root, backend, snapshots):
    listed = {root / entry["name"]: entry for entry in host.json("list")}
    assert listed.keys() == snapshots.keys()
    assert all(entry["state"] == "sealed" for entry in listed.values())
    # An incremental checkpoint names its files by absolute path, so the mount point is the same.
    with host.mount(path=root):
        for snapshot, state in snapshots.items():
            with flink.Job(root / "later-jobs", backend, restore=snapshot) as job:
                assert job.get(state) == state


@BACKENDS
def test_job_restores_after_losing_its_host(s3_repo, backend):
    with s3_repo.mount() as mount:
        snapshots = run_until_lost([mount], backend)
    assert_restores(s3_repo.other_host(), mount.path, backend, snapshots)


@BACKENDS
def test_job_manager_and_task_manager_on_separate_mounts(s3_repo, backend, tmp_path):
    root = tmp_path / "ckpt"
    with contextlib.ExitStack() as undo:
        hosts = [undo.enter_context(private_mounts(s3_repo.other_host())) for _ in range(2)]
        mounts = [undo.enter_context(host.mount(path=root)) for host in hosts]
        snapshots = run_until_lost(mounts, backend)
    assert_restores(s3_repo.other_host(), root, backend, snapshots)
