"""Small things that programs count on, and that other filesystems over a store have got wrong."""

import os
import tempfile

from history import files_of, save
from trees import MIB, noise

YEAR_12000 = 316_516_204_800


def test_an_empty_marker_is_as_durable_as_any_file(repo):
    with repo.mount() as mount, repo.other_host().mount() as other:
        assert not (other.path / "_SUCCESS").exists()
        repo.execute("touch", mount.path / "_SUCCESS")
        mount.kill()
        assert (other.path / "_SUCCESS").read_bytes() == b""


def test_write_chmod_and_rename_over_the_target(repo):
    with repo.mount() as mount:
        for data in (b"old", noise(MIB)):
            with tempfile.NamedTemporaryFile(dir=mount.path, delete=False) as file:
                file.write(data)
            os.chmod(file.name, 0o644)
            os.rename(file.name, mount.path / "model")
        mount.kill()
    with repo.other_host().mount() as mount:
        assert files_of(mount.path) == {"model": data}
        assert (mount.path / "model").stat().st_mode == 0o100644


def test_distant_times_and_the_size_of_a_symlink(repo):
    times = {"early": -YEAR_12000, "late": YEAR_12000}
    with repo.mount() as mount:
        for name, seconds in times.items():
            (mount.path / name).touch()
            os.utime(mount.path / name, (seconds, seconds))
        (mount.path / "link").symlink_to("a/target")
    with repo.other_host().mount() as mount:
        assert {name: (mount.path / name).stat().st_mtime for name in times} == times
        assert (mount.path / "link").lstat().st_size == len("a/target")
    assert "12000-01-01T00:00:00" in repo.json("ls", "late")[0]["mtime"]
    assert len(repo.run("ls", "-l").stdout.splitlines()) == 3


def test_cache_directories_on_different_devices(repo):
    files = {"state": noise(20 * MIB)}
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other_device:
        repo.env["CKPTFS_CACHE_DIR"] = f"{repo.cache},{other_device}"
        save(repo, "job/1", files=files)
        assert os.listdir(other_device)
        result = repo.run("cat", "--offline", "job/1/state", text=False)
        assert result.stdout == files["state"]
