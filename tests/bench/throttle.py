"""Disks that are all equally slow: loop devices under a cgroup's limit on reads. Needs root."""

import contextlib
import os
from pathlib import Path

from support import Unavailable, run

CGROUPS = Path("/sys/fs/cgroup")
DISK_BYTES = 4 * 2**30


@contextlib.contextmanager
def loop_disk(path):
    image = path.with_suffix(".img")
    run("truncate", "--size", DISK_BYTES, image)
    run("mkfs.ext4", "-q", image)
    path.mkdir()
    run("mount", "-o", "loop", image, path)
    try:
        yield path
    finally:
        run("umount", path)


def drop_cached_pages(disk):
    os.sync()
    for path in filter(Path.is_file, disk.rglob("*")):
        with path.open() as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextlib.contextmanager
def slow_disks(parent, count, bytes_per_second):
    """Yields the disks' mount points, and a command through which programs get the limit."""
    if os.geteuid() != 0:
        raise Unavailable("only root can throttle disks")
    version_1 = (CGROUPS / "blkio").exists()
    group = (CGROUPS / "blkio" if version_1 else CGROUPS) / f"ckptfs-bench-{os.getpid()}"
    with contextlib.ExitStack() as undo:
        disks = [undo.enter_context(loop_disk(parent / f"disk-{n}")) for n in range(count)]
        group.mkdir()
        undo.callback(group.rmdir)
        for disk in disks:
            device = f"{os.major(disk.stat().st_dev)}:{os.minor(disk.stat().st_dev)}"
            if version_1:
                limit = group / "blkio.throttle.read_bps_device"
                limit.write_text(f"{device} {bytes_per_second}")
            else:
                (group / "io.max").write_text(f"{device} rbps={bytes_per_second}")
        yield disks, ["sh", "-c", 'echo $$ >"$0" && exec "$@"', group / "cgroup.procs"]
