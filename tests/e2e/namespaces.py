"""Hosts that have a mount table of their own, and hosts that are not root."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import Host, Unavailable

NOBODY = 65534

# The new table starts as a copy, and would keep other tests' daemons alive after they unmount.
# /dev/fuse may be closed to users, so the table gets a node of its own.
SET_UP = """
umount --all --lazy --no-canonicalize --types fuse.ckptfs
mount -t tmpfs tmpfs "$0" && mknod -m 666 "$0/fuse" c 10 229 && mount --bind "$0/fuse" /dev/fuse &&
    echo ready && exec cat
"""


@contextlib.contextmanager
def private_mounts(host):
    """Within the block, the host's mounts are seen only by what runs through the host."""
    if os.geteuid() != 0:
        raise Unavailable("only root can make a mount namespace")
    devices = host.fresh_path("dev")
    devices.mkdir()
    command = ["unshare", "--mount", "--propagation", "private", "sh", "-c", SET_UP, devices]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            raise Unavailable("cannot make a mount namespace")
        host.wrapper = ["nsenter", "--mount", f"--target={holder.pid}"]
        try:
            yield host
        finally:
            host.wrapper = []


@contextlib.contextmanager
def unprivileged_host(variables=None):
    """A host on which all runs as a user other than root. Reach its mounts with host.execute().

    Its repository, not yet initialised, is the one in `variables`, or else a directory. The user
    may write in host.home, but cannot see pytest's tmp_path.
    """
    with tempfile.TemporaryDirectory() as directory:
        host = Host(directory, variables or {"CKPTFS_REPO": f"{directory}/repo"})
        if os.geteuid() != 0:
            yield host
            return
        host.program = Path(shutil.copy(host.program, directory))
        for path in (directory, host.home):
            os.chown(path, NOBODY, NOBODY)
        with private_mounts(host):
            host.wrapper += [f"--setuid={NOBODY}", f"--setgid={NOBODY}"]
            yield host
