"""list, latest, ls, diff, clone, seal, and the life of a checkpoint up to its compaction."""

import json
import os
import random
import shutil
import signal
import subprocess
from datetime import datetime
from pathlib import Path

import pytest

from support import assert_same_tree

pytestmark = pytest.mark.sanitize
MIB = 1 << 20
UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"
AT_ONCE = ("--keep-deleted", "0s", "--grace", "0s")


@pytest.fixture
def save(repo, tmp_path):
    """save(name...) makes checkpoints that each hold one file of their own."""

    def make(*names, size=100):
        for name in names:
            (tmp_path / "data").write_bytes(random.Random(name).randbytes(size))
            repo.run("save", tmp_path / "data", name)

    return make


def names(host, *args):
    return [entry["name"] for entry in host.json("list", *args)]


def packs(host):
    return [path for path in Path(host.url, "packs").rglob("*") if path.is_file()]


def test_empty_lists_are_arrays(repo):
    for args in [
        ["list"],
        ["list", "--deleted"],
        ["ls"],
        ["compact", "--list"],
        ["diff", "/", "/"],
    ]:
        assert repo.json(*args) == []


def test_init_refuses_an_existing_repository(repo, save):
    save("a")
    assert "already" in repo.refusal("init")
    assert names(repo) == ["a"]


def test_init_refuses_a_directory_with_other_files(new_host, tmp_path):
    (tmp_path / "disk/lost+found").mkdir(parents=True)
    assert "holds other files" in new_host().refusal("init", ".", cwd=tmp_path)
    assert new_host().json("init", "disk", cwd=tmp_path)["repo"] == "disk"


def test_list_is_the_history_oldest_first(repo, save):
    save("job/b", "other/deep/x", "job/a", size=5000)
    repo.run("clone", "job/a", "job/work")
    assert names(repo) == ["job/b", "other/deep/x", "job/a"]
    assert names(repo, "job") == ["job/b", "job/a"]
    [entry] = repo.json("list", "job/a")
    assert (entry["state"], entry["files"], entry["full_bytes"]) == ("sealed", 1, 5000)
    assert entry["uploaded_bytes"] > 5000
    assert datetime.fromisoformat(entry["sealed_at"]).year >= 2024
    assert repo.run("list").stdout.endswith("Not sealed:\n  job/work (1 file, 4.9 KiB)\n")


def test_ls_shows_what_was_saved(repo, tmp_path):
    (tmp_path / "dir").mkdir()
    (tmp_path / "dir/old").write_text("12345")
    os.chmod(tmp_path / "dir/old", 0o4751)
    os.utime(tmp_path / "dir/old", ns=(0, -1_500_000_000))
    (tmp_path / "link").symlink_to("dir/old")
    repo.run("save", tmp_path, "a")
    listed = {entry["name"]: entry for entry in repo.json("ls", "-R", "a")}
    assert list(listed) == ["dir", "dir/old", "link"]
    assert (listed["link"]["size"], listed["link"]["target"]) == (7, "dir/old")
    assert listed["dir/old"]["mtime"] == "1969-12-31T23:59:58.500000000Z"
    assert repo.run("ls", "-l", "a/dir/old").stdout.startswith("-rwsr-x--x ")
    assert repo.run("ls", "a").stdout == "dir\nlink\n"


def test_latest_never_quietly_gives_old_state(repo, save):
    assert "no sealed checkpoint" in repo.refusal("latest", "/")
    save("job/z", "job/a")
    for temporary in ["next.tmp", "7.orbax-checkpoint-tmp-123"]:
        repo.run("clone", "job/a", f"job/{temporary}")
    assert repo.run("latest", "job").stdout == "job/a\n"

    repo.run("clone", "job/a", "job/copied")
    for args in [["latest", "job"], ["ls", "job/@latest"]]:
        assert "job/copied is newer than a but not sealed" in repo.refusal(*args)
    assert repo.json("latest", "job", "--sealed-only")["name"] == "job/a"
    repo.run("seal", "job/copied")
    assert repo.json("latest", "job")["name"] == "job/copied"

    repo.run("clone", "job/a", "job/abandoned")
    save("job/b")
    assert repo.json("latest", "job")["name"] == "job/b"


def test_latest_and_partial_checkpoints(repo, save):
    save("job/1", "job/2", "job/3")
    with repo.mount() as mount:
        (mount.path / "job/1/data").unlink()
        assert repo.json("latest", mount.path / "job")["name"] == "job/3"
        (mount.path / "job/3/data").unlink()
        assert "partly deleted" in repo.refusal("latest", mount.path / "job")
    assert [entry["state"] for entry in repo.json("list")] == ["partial", "sealed", "partial"]
    assert repo.json("forget", "job", "--keep-last", 1)["forgotten"] == []
    repo.run("forget", "job/3")
    assert repo.json("latest", "job")["name"] == "job/2"
    repo.run("undelete", "job/3")
    assert repo.run("ls", "job/@latest").stdout == "data\n"


def test_flink_keeps_its_own_order_and_lifetimes(repo):
    with repo.mount() as mount:
        for number in (1, 2, 3):
            (mount.path / f"job/chk-{number}").mkdir(parents=True)
            draft = mount.path / f"job/chk-{number}/._metadata.inprogress.{UUID}"
            draft.write_text("metadata")
            if number < 3:
                draft.rename(draft.with_name("_metadata"))
    assert repo.json("latest", "job")["name"] == "job/chk-2"
    assert repo.json("forget", "job", "--keep-last", 1)["forgotten"] == []


def test_diff(repo, tmp_path):
    for name in ["same/x", "gone/deep/x", "becomes-file/x", "d/edited", "d/mode", "d/zz"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "link").symlink_to("a")
    repo.run("save", tmp_path, "a")
    for name in ["gone", "becomes-file"]:
        shutil.rmtree(tmp_path / name)
    for name in ["d/zz", "link"]:
        (tmp_path / name).unlink()
    (tmp_path / "new").mkdir()
    for name in ["new/x", "becomes-file", "d/edited"]:
        (tmp_path / name).write_text("changed")
    (tmp_path / "d/mode").chmod(0o400)
    (tmp_path / "link").symlink_to("b")
    repo.run("save", tmp_path, "b")

    assert repo.run("diff", "-q", "a", "b").stdout.splitlines() == [
        *["- becomes-file/", "- becomes-file/x", "+ becomes-file"],
        *["M d/edited", "m d/mode", "- d/zz"],
        *["- gone/", "- gone/deep/", "- gone/deep/x"],
        *["M link", "+ new/", "+ new/x"],
    ]
    assert repo.json("diff", "a/same", "b/same") == []
    assert repo.json("diff", "a/d/edited", "b/d/edited")[0]["change"] == "modified"


def test_clone_moves_no_data(repo, save):
    save("a", size=2 * MIB)
    assert repo.stats("clone", "a", "deep/copy")["bytes_sent"] < 8192
    assert repo.json("diff", "a", "deep/copy") == []
    assert "exists" in repo.refusal("clone", "a", "deep/copy")


def test_forget_and_undelete(repo, save, tmp_path):
    save("job/a", size=2 * MIB)
    repo.run("restore", "job/a", tmp_path / "before")
    assert "2.0 MiB awaits compaction" in repo.run("forget", "job/a", "job/@latest").stdout
    save("job/a")
    repo.run("forget", "job/a")
    repo.run("compact", "--grace", "0s")
    assert names(repo) == names(repo, "--deleted", "jo") == []
    first, _ = repo.json("list", "--deleted", "job")

    repo.run("undelete", "job/a")
    assert repo.json("list")[0]["full_bytes"] == 100
    assert "exists" in repo.refusal("undelete", first["id"])
    repo.run("undelete", first["id"], "rescued/a")
    repo.other_host().run("restore", "rescued/a", tmp_path / "after")
    assert_same_tree(tmp_path / "before", tmp_path / "after")
    assert "not in the trash" in repo.refusal("undelete", "job/a")


def test_forget_checks_every_name_first(repo, save):
    save("job/a", "job/b")
    repo.run("pin", "job/b")
    assert "is pinned" in repo.refusal("forget", "job/a", "job/b")
    assert "not in the repository" in repo.refusal("forget", "job/a", "job/typo")
    assert "--keep-last" in repo.refusal("forget", "job/a", "job")
    assert names(repo) == ["job/a", "job/b"]
    repo.run("unpin", "job/b")
    repo.run("forget", "job/a", "job/b")
    assert names(repo) == []


def test_a_policy_applies_to_each_directory(repo, save):
    save("a/1", "b/1", "a/2", "a/3", "b/2", "a/4")
    repo.run("pin", "a/1")
    repo.run("clone", "a/2", "a/unsealed")
    assert "would forget 3" in repo.run("forget", "/", "--keep-last=1", "--dry-run").stdout
    assert len(names(repo)) == 6
    result = repo.json("forget", "/", "--keep-last=1")
    assert [entry["rule"] for entry in result["kept"]] == ["pinned", "last", "last"]
    assert names(repo) == ["a/1", "b/2", "a/4"]
    assert repo.run("ls", "a/unsealed").stdout == "data\n"


@pytest.mark.parametrize(
    "args",
    [
        ["job", "--keep-last", "0"],
        ["job/a", "--keep-last", "0"],
        ["job/a", "--keep-last", "1"],
        ["job", "--keep-within", "0s"],
        ["job", "--keep-within", "7"],
        ["job", "--keep-within", "6M"],
        ["job", "--keep-daily=-1"],
        ["job", "--keep-last="],
        ["job", "--keep-last", "1", "--keep-dialy", "7"],
        ["", "--keep-last", "1"],
    ],
)
def test_a_mistyped_policy_deletes_nothing(repo, save, args):
    save("job/a", "job/b")
    repo.refusal("forget", *args, status=2)
    assert names(repo) == ["job/a", "job/b"]


def test_compaction_in_steps(repo, save):
    save("a", "b", size=4 * MIB)
    repo.run("forget", "a")
    before = packs(repo)
    assert repo.json("compact", "--dry-run", *AT_ONCE)["bytes_retired"] >= 4 * MIB
    assert repo.json("compact", "--dry-run")["bytes_retired"] < MIB
    assert (packs(repo), names(repo, "--deleted")) == (before, ["a"])

    report = repo.json("compact", "--execute-only", "--keep-deleted", "0s")
    assert (report["trash_expired"], report["plans_executed"]) == (1, 0)
    assert repo.json("compact", "--schedule-only", *AT_ONCE)["plans_scheduled"] == 1
    assert [plan["state"] for plan in repo.json("compact", "--list")] == ["pending"]
    options = ("--order", "lifo", "--tasks", 2, "--max-memory", "1M")
    assert repo.json("compact", "--execute-only", *options, *AT_ONCE)["bytes_deleted"] >= 4 * MIB
    assert "finished" in repo.run("compact", "--list").stdout
    assert sum(path.stat().st_size for path in packs(repo)) < 5 * MIB
    repo.other_host().run("verify", "--read-data")


def test_the_service_compacts_until_it_is_told_to_stop(repo, save):
    save("a", "b", size=4 * MIB)
    command = ("compact", "--service", "--interval", "50ms", "--json", *AT_ONCE)
    with repo.other_host().popen(*command, stdout=subprocess.PIPE) as service:
        try:
            service.stdout.readline()
            repo.run("forget", "a")
            rounds = (json.loads(service.stdout.readline()) for _ in range(600))
            assert any(report["bytes_deleted"] >= 4 * MIB for report in rounds)
        finally:
            service.send_signal(signal.SIGTERM)
            service.communicate()
    assert service.returncode == 0


def test_verify_names_what_damage_reaches_and_repairs_it(repo, save):
    save("job/hurt", size=4 * MIB)
    lost = max(packs(repo), key=os.path.getsize)
    save("job/fine", size=4 * MIB)
    assert "no damage" in repo.run("verify", "--read-data=50%").stdout
    contents = bytearray(lost.read_bytes())
    contents[MIB] ^= 1
    lost.chmod(0o600)
    lost.write_bytes(contents)

    result = repo.other_host().run("verify", "--read-data", check=False)
    assert result.returncode == 3
    assert "damaged checkpoint job/hurt\n  job/hurt/data: " in result.stdout
    assert "job/fine" not in result.stdout
    damage = repo.json("verify", "--read-data", check=False)["damage"]
    assert "job/hurt/data" in [each["path"] for each in damage]

    assert repo.json("verify", "--read-data", "--repair")["chunks_healed"] > 0
    repo.other_host().run("verify", "--read-data")
