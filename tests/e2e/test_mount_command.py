"""`ckptfs mount` and `umount`: options, the background, users, and refusals."""

import contextlib
import errno
import json
import os
import signal
from pathlib import Path

import pytest

from mounts import fails_with
from namespaces import NOBODY
from support import is_mounted, run, wait_until
from trees import acl, make_tree, need_root, refusal


@contextlib.contextmanager
def mount_point(host):
    path = host.fresh_path("mount point, odd")
    path.mkdir()
    try:
        yield path
    finally:
        run("fusermount3", "-uz", path, check=False)


@pytest.mark.sanitize
def test_mount_returns_when_usable_and_umount_when_the_daemon_is_gone(repo):
    stats = repo.home / "stats"
    with mount_point(repo) as path:
        relative = os.path.relpath(repo.url, repo.home)
        repo.run("mount", relative, path.name, "-o", "async,stats-file=stats", cwd=repo.home)
        (path / "f").write_bytes(b"queued")
        assert "mounted already" in refusal(repo, "mount", repo.url, path)
        with open(path / "f"):
            assert "busy" in refusal(repo, "umount", path)
        repo.run("umount", f"{path}/")
        assert not is_mounted(path)
    assert json.loads(stats.read_text())["puts"] > 0
    assert repo.run("cat", "f").stdout == "queued"


def test_the_daemon_keeps_none_of_its_callers_descriptors(repo):
    with mount_point(repo) as path:
        repo.execute("flock", repo.home / "lock", repo.program, "mount", repo.url, path)
        assert run("flock", "-n", repo.home / "lock", "true", check=False).returncode == 0
        repo.run("umount", path)


def test_the_command_line_of_fstab(repo):
    with mount_point(repo) as path:
        repo.run(repo.url, path, "-o", "ro,noatime,nofail,_netdev,x-systemd.automount,nodev")
        with fails_with(errno.EROFS):
            (path / "d").mkdir()
        repo.run("umount", path)


def test_sigterm_drains_and_unmounts(repo):
    with repo.mount("async") as mount:
        (mount.path / "f").write_bytes(b"queued")
        mount.process.send_signal(signal.SIGTERM)
        assert mount.process.wait(60) == 0
        assert not is_mounted(mount.path)
        mount.kill()
    assert repo.run("cat", "f").stdout == "queued"


def test_umount_clears_a_dead_mount(repo):
    with repo.mount() as mount:
        mount.process.kill()
        mount.process.wait()
        assert "has died" in repo.run("umount", mount.path).stderr
        assert not is_mounted(mount.path)
        mount.kill()


def test_a_lazy_umount_lets_open_files_finish(repo):
    with repo.mount() as mount:
        with open(mount.path / "f", "wb") as file:
            repo.run("umount", "--lazy", mount.path)
            file.write(b"late")
        wait_until(lambda: mount.process.poll() == 0, "the daemon's end")
        mount.kill()
    assert repo.run("cat", "f").stdout == "late"


def test_subdir(repo, tmp_path):
    repo.run("save", make_tree(tmp_path / "source", {"d/f": b"1"}), "job/1")
    with repo.mount("subdir=/job/") as mount:
        make_tree(mount.path, {"2.tmp/f": b"2"})
        (mount.path / "2.tmp").rename(mount.path / "2")
        assert repo.run("cat", mount.path / "2/f").stdout == "2"
    with repo.mount("subdir=job/@latest") as mount:
        assert (mount.path / "f").read_bytes() == b"2"
    with repo.mount("subdir=job/1/d") as mount, fails_with(errno.EROFS):
        (mount.path / "f").write_bytes(b"")


def test_noxattr(repo):
    with repo.mount("noxattr") as mount:
        (mount.path / "f").touch()
        with fails_with(errno.ENOTSUP):
            os.setxattr(mount.path / "f", "user.k", b"v")


@pytest.mark.parametrize("shared", [False, True])
def test_other_users_come_in_only_with_allow_other_and_meet_permissions(repo, shared):
    def as_nobody(*command):
        user = (f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
        return run("setpriv", *user, *command, cwd=mount.path, check=False).returncode == 0

    need_root()
    with repo.mount(*["allow_other"] * shared) as mount:
        make_tree(mount.path, {"public": b"", "private": b"", "granted": b"", "drop/f": b""})
        (mount.path / "private").chmod(0o600)
        (mount.path / "drop").chmod(0o777)
        os.setxattr(mount.path / "granted", "system.posix_acl_access", acl(NOBODY))
        assert as_nobody("cat", "public", "granted") == shared
        assert as_nobody("touch", "drop/mine") == shared
        assert not as_nobody("cat", "private") and not as_nobody("touch", "new")
        assert not shared or (mount.path / "drop/mine").stat().st_uid == NOBODY


def test_a_user_who_is_not_root(user_repo):
    script = """
        mkdir x.tmp && (umask 377 && echo state > x.tmp/f) && ! echo again > x.tmp/f &&
        mv x.tmp x && cat x/f && rm -rf x && ls -A"""
    with user_repo.mount() as mount:
        assert user_repo.execute("sh", "-c", f'cd "$0" && {script}', mount.path).stdout == "state\n"


def test_bad_input_is_refused_in_one_line(repo, tmp_path):
    (tmp_path / "file").touch()
    repo.run("ls")
    for arguments, reason in (
        ((repo.url, tmp_path / "absent"), "No such file"),
        ((repo.url, tmp_path / "file"), "not a directory"),
        ((repo.url, repo.url), "hide the repository"),
        ((repo.url, Path(repo.url).parent), "hide the repository"),
        ((repo.url, repo.cache), "hide the cache"),
        ((repo.home / "nothing", tmp_path), "ckptfs init"),
        ((repo.url, tmp_path, "-o", "subdir=absent"), "absent"),
        ((repo.url, tmp_path, "-o", "seal-on=sufix:.x"), "not a seal rule"),
        ((repo.url, tmp_path, "-o", "asnyc"), "async"),
    ):
        assert reason in refusal(repo, "mount", *arguments)
        assert not is_mounted(arguments[1])
    assert "not a ckptfs mount" in refusal(repo, "umount", tmp_path)
