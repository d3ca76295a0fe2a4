"""Encrypted repositories, as their users meet them."""

import hashlib
import os
import random
import shutil
import unicodedata
from pathlib import Path

import pytest

from support import assert_same_tree

PASSWORD = "correct hörse battery"
TEXT = b"the quarterly figures " * 10


def objects(host, folder=""):
    return sorted(path for path in Path(host.url, folder).rglob("*") if path.is_file())


def new_key(path):
    path.write_text(os.urandom(32).hex())
    return path


@pytest.fixture
def source(tmp_path):
    directory = tmp_path / "source/confidential-folder"
    directory.mkdir(parents=True)
    (directory / "secret-plans.txt").write_bytes(TEXT)
    (directory / "noise").write_bytes(random.Random(1).randbytes(3 << 20))
    (directory / "link").symlink_to("hidden-target")
    return directory.parent


@pytest.fixture
def vault(new_host, source):
    host = new_host().init(encrypt=True)
    host.run("save", source, "payroll/january")
    return host


@pytest.mark.sanitize
def test_the_store_sees_no_content_name_or_plain_hash(vault, source, tmp_path):
    stored = b"".join(bytes(path) + path.read_bytes() for path in objects(vault))
    noise = (source / "confidential-folder/noise").read_bytes()
    digest = hashlib.sha256(TEXT)
    key = Path(vault.env["CKPTFS_KEY_FILE"]).read_bytes()
    words = [b"quarterly", b"confidential", b"secret-plans", b"hidden-target", b"payroll"]
    for secret in [*words, noise[5000:5016], digest.digest(), digest.hexdigest().encode(), key]:
        assert secret not in stored
    vault.other_host().run("restore", "payroll/january", tmp_path / "restored")
    assert_same_tree(source, tmp_path / "restored")


def test_a_missing_or_wrong_key_says_so(vault, tmp_path):
    vault.run("list")
    for offline in [[], ["--offline"]]:
        said = vault.refusal("list", "--key-file", new_key(tmp_path / "wrong"), *offline)
        assert "wrong key file" in said
    assert "cannot read" in vault.refusal("list", "--key-file", tmp_path / "missing")
    assert "unset one" in vault.refusal("list", env={"CKPTFS_PASSWORD": "x"}, status=2)
    del vault.env["CKPTFS_KEY_FILE"]
    assert "--key-file" in vault.refusal("list")
    said = vault.refusal("list", env={"CKPTFS_PASSWORD": PASSWORD})
    assert "wrong password" in said
    assert PASSWORD not in said


def test_a_key_is_never_ignored(repo, new_host, source, tmp_path):
    key = new_key(tmp_path / "key")
    assert "not encrypted" in repo.refusal("save", source, "a", "--key-file", key)
    assert repo.json("list") == []
    assert "not encrypted" in repo.refusal("key", "list")
    fresh = new_host()
    assert "add --encrypt" in fresh.refusal("init", "--key-file", key, status=2)
    assert "--encrypt needs" in fresh.refusal("init", "--encrypt", status=2)
    key.write_text("short")
    assert "random bytes" in fresh.refusal("init", "--encrypt", "--key-file", key)
    assert objects(fresh) == []


def test_password_files_as_people_save_them(new_host, tmp_path):
    host, file = new_host(), tmp_path / "password"
    host.run("init", "--encrypt", env={"CKPTFS_PASSWORD": PASSWORD})
    for text in [PASSWORD, f"\ufeff {PASSWORD} \r\n\r\n", unicodedata.normalize("NFD", PASSWORD)]:
        file.write_bytes(text.encode())
        assert host.json("list", env={"CKPTFS_PASSWORD_FILE": str(file)}) == []
    for text, said in [("\n", "is empty"), ("# mine\n" + PASSWORD, "more than one line")]:
        file.write_text(text)
        assert said in host.refusal("list", "--password-file", file)
    [key] = host.json("key", "list", "--password-file", "/dev/stdin", input=PASSWORD + "\n")
    assert (key["kind"], key["in_use"]) == ("password", True)


@pytest.mark.sanitize
def test_changing_the_key(vault, tmp_path):
    [old] = vault.json("key", "list")
    assert "in use" in vault.refusal("key", "remove", old["id"])
    key = new_key(tmp_path / "new")
    new = vault.json("key", "add", "--new-key-file", key)["id"]
    assert "already" in vault.refusal("key", "add", "--new-key-file", key)
    assert {k["id"]: k["in_use"] for k in vault.json("key", "list")} == {old["id"]: 1, new: 0}

    holder = vault.other_host(CKPTFS_KEY_FILE=str(key))
    assert "no key" in holder.refusal("key", "remove", "../config")
    holder.run("key", "remove", old["id"])
    assert "wrong key file" in vault.refusal("list")
    assert "in use" in holder.refusal("key", "remove", new)
    holder.run("verify", "--read-data")


def flip(path, _):
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.write_bytes(contents)


def truncate(path, _):
    os.truncate(path, path.stat().st_size // 2)


def swap(path, other):
    shutil.copyfile(other, path)


@pytest.mark.sanitize
@pytest.mark.parametrize("spoil", [flip, truncate, swap])
@pytest.mark.parametrize("folder", ["packs", "log"])
def test_a_spoilt_object_is_detected(vault, tmp_path, folder, spoil):
    first = max(objects(vault, folder), key=os.path.getsize)
    earlier = objects(vault, folder)
    vault.run("save", "--as", "noise", "-", "other", input=random.Random(2).randbytes(3 << 20))
    second = max(set(objects(vault, folder)) - set(earlier), key=os.path.getsize)
    first.chmod(0o600)
    spoil(first, second)

    assert vault.other_host().run("verify", "--read-data", check=False).returncode == 3
    vault.other_host().refusal("restore", "payroll/january", tmp_path / "restored")
    assert not (tmp_path / "restored").exists()


def test_a_store_cannot_turn_encryption_off(vault, repo, source):
    shutil.rmtree(vault.url)
    shutil.copytree(repo.url, vault.url)
    assert "not encrypted" in vault.refusal("save", source, "payroll/february")
