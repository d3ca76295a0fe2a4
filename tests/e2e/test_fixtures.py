"""Repositories that the first release wrote. If these tests fail, the format has been broken."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from history import AT_ONCE, DAMAGED, assert_restores, objects_of, save
from support import ROOT, describe_tree
from trees import flip_bytes, restored

DIGESTS = {
    "job/1": "c964f1ea9b5a1358182bb6d6f32f8c7f678f4e77f9cf1582ba0d305aef142fa3",
    "job/2": "b0806c6ca3294047b784d2bcbb73fc9423813bf17e4bfe0ba3693f2a22caa137",
    "job/3": "f2748269219e0dc325e41b44877d58f37bf3a034c1a1c1fbe072ff2bd56baa8d",
}


def open_copy(new_host, kind):
    host = new_host()
    shutil.copytree(ROOT / "tests/fixtures/v1" / kind, host.url)
    if kind == "encrypted":
        host.env["CKPTFS_PASSWORD"] = "fixture"
    return host


def digest(path):
    """Of all but the owners, which only root can restore."""
    tree = describe_tree(path, ignore=["owner"])
    for entry in tree.values():
        entry["xattrs"].pop("security.selinux", None)
    return hashlib.sha256(json.dumps(tree, sort_keys=True, default=repr).encode()).hexdigest()


@pytest.mark.sanitize
@pytest.mark.parametrize("kind", ["plain", "encrypted"])
def test_version_1_is_read_and_written(new_host, kind):
    host = open_copy(new_host, kind)
    host.run("verify", "--read-data")
    assert [checkpoint["name"] for checkpoint in host.json("list")] == ["job/1", "job/3"]
    assert "pinned" in host.refusal("forget", "job/1")
    host.run("undelete", "job/2")
    assert {name: digest(restored(host, name)) for name in DIGESTS} == DIGESTS

    save(host, "job/4")
    host.run("forget", "job/2")
    host.run("compact", *AT_ONCE)
    reader = host.other_host()
    assert digest(restored(reader, "job/3")) == DIGESTS["job/3"]
    assert_restores(reader, "job/4")


@pytest.mark.parametrize("where", [0, 0.5, 1], ids=["start", "middle", "end"])
def test_no_altered_byte_gives_wrong_data_or_passes_for_sound(new_host, where):
    host = open_copy(new_host, "plain")
    for name, size in objects_of(host).items():
        path, offsets = Path(host.url, name), [int(where * (size - 2))]
        flip_bytes(path, offsets)
        reader = host.other_host()
        destination = reader.fresh_path("out")
        if reader.run("restore", "job/3", destination, check=False).returncode == 0:
            assert digest(destination) == DIGESTS["job/3"], name
        else:
            assert not os.path.exists(destination)
            assert reader.run("verify", "--read-data", check=False).returncode in (1, DAMAGED), name
        flip_bytes(path, offsets)
