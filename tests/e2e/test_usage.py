"""Options, settings, names and output: what is the same for every command."""

import base64
import contextlib
import os
import pty
import re
import signal
import socket
import subprocess

import pytest

from support import ROOT, wait_until

USAGE, UNREACHABLE = 2, 4


def commands(host):
    listing = host.run("help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    return re.findall(r"^  (\w+(?: \w+)?)  ", listing, re.MULTILINE)


def on_terminal(host, *args, **variables):
    leader, follower = pty.openpty()
    env = {"TERM": "xterm"} | variables
    host.run(*args, stdout=follower, stderr=follower, env=env, check=False)
    os.close(follower)
    with open(leader, "rb", buffering=0) as terminal:
        return terminal.read(65536)


@pytest.fixture
def saved(repo, tmp_path):
    (tmp_path / "src/sub").mkdir(parents=True)
    (tmp_path / "src/sub/file").write_text("contents")
    repo.run("save", tmp_path / "src", "job/chk-1")
    return repo


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["lsit"], "did you mean 'list'?"),
        (["key", "ad"], "did you mean 'key add'?"),
        (["delete", "x"], "did you mean 'forget'?"),
        (["restore", "a", "b", "--force"], "did you mean '--overwrite'?"),
        (["forget", "job", "--keep", "3"], "did you mean '--keep-last'?"),
        (["list", "--all"], "see `ckptfs help list`"),
        (["restore", "-n", "a", "b"], "see `ckptfs help restore`"),
        (["forget", "--keep-last", "3"], ", or ckptfs forget DIR... --keep-RULE"),
        (["list", "--cache-size", "50"], "'50' needs a unit"),
        (["save", ".", "s3://bucket/chk-1"], "a name cannot be a URL"),
        (["copy", "job", "/backup"], "use --to REPO"),
        (["init", "--stats-file", "/dev/null"], "leave out --stats-file"),
        (["key"], "key needs a subcommand"),
        ([], "no command given"),
        (["forget", "job", "--keep-lats", "3"], "did you mean '--keep-last'?"),
        (["list", "-repo", "x"], "did you mean '--repo'?"),
        (["list", "--keep-last", "3"], "not an option of `list`"),
        (["mount", "a", "b", "-o", "ro,asnyc"], "did you mean 'async'?"),
        (["list", "--repo"], "--repo: needs a value"),
        (["list", "--cache-size", "ten"], "'ten' is not a size"),
        (["compact", "--order", "random"], "not one of fifo|lifo"),
        (["compact", "--grace", "10"], "'10' is not a time"),
        (["diff", "a"], "usage: ckptfs diff A B"),
        (["list", ""], "a name is empty"),
    ],
)
def test_mistakes_are_named(new_host, args, said):
    assert said in new_host().refusal(*args, status=USAGE)


def test_every_command_has_help_with_examples_and_is_in_the_manual(new_host):
    host = new_host()
    manual = (ROOT / "docs/commands.md").read_text()
    names = commands(host)
    assert {"save", "mount", "cache warm", "key add"} <= set(names)
    for name in ["", *names]:
        text = host.run(*name.split(), "--help").stdout
        assert re.search(r"Examples:\n  .*\S", text)
        assert f"`{name}" in manual
        for option in re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE):
            assert option in manual
    assert host.run("cache", "--help").stdout == host.run("help", "cache").stdout
    assert re.match(r"ckptfs \d+\.\d+\.\d+", host.run("--version").stdout)


def test_flags_beat_the_environment_which_beats_the_file(new_host, tmp_path):
    host = new_host()
    del host.env["CKPTFS_REPO"]
    assert "no repository given" in host.refusal("list", status=USAGE)
    config = host.home / ".config/ckptfs/config"
    config.parent.mkdir(parents=True)
    config.write_text("repo = ~/from-file\n")
    variable = {"CKPTFS_REPO": str(tmp_path / "from-variable")}
    assert host.json("init")["repo"] == str(host.home / "from-file")
    assert host.json("init", env=variable)["repo"] == str(tmp_path / "from-variable")
    assert host.json("-r", tmp_path / "flag", "init", env=variable)["repo"] == f"{tmp_path}/flag"


@pytest.mark.parametrize(
    "form",
    [
        "repo={}",
        "repo\u00a0=\u00a0{}",
        "\ufeff# prod\r\n\r\nrepo = {} \r\n",
        '\tREPO\t=\t"{}"  # quoted\nCache_Size = 10 GiB # a comment\n',
        "quiet\rrepo = {}\r",
    ],
)
def test_config_files_as_people_save_them(saved, tmp_path, form):
    (tmp_path / "config").write_bytes(form.format(saved.env.pop("CKPTFS_REPO")).encode())
    assert len(saved.json("list", "--config", tmp_path / "config")) == 1


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (b"\ncache-sise = 1G", "line 2: unknown setting 'cache-sise': did you mean 'cache-size'?"),
        (b"retry-time = soon", "line 1: retry-time: 'soon' is not a time"),
        (b'cache-dir = "/a", "/b"', "cache-dir: write a list as A, B"),
        (b"cache-dir = $HOME/cache", "variables are not expanded"),
        (b"CKPTFS_REPO=/x", "did you mean 'repo'?"),
        (b"key-file = /dev/null", "the key file /dev/null is empty"),
        (b"overwrite = yes", "only on the command line"),
        (b"password = hunter2", "use password-file"),
        ("repo = /x".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_bad_config_files(new_host, tmp_path, text, said):
    (tmp_path / "config").write_bytes(text)
    result = new_host().run("list", env={"CKPTFS_CONFIG": f"{tmp_path}/config"}, check=False)
    assert result.returncode != 0
    assert said in result.stderr
    assert "hunter2" not in result.stderr


@pytest.mark.sanitize
def test_spellings_of_a_name(saved):
    for name in ["job/chk-1/sub", "/job//chk-1/./sub/", "./job/@latest/sub"]:
        assert saved.run("ls", name).stdout == "file\n"
    assert saved.run("cat", "job/@latest/sub/file").stdout == "contents"
    assert ".." in saved.refusal("ls", "job/../job")
    assert "job/chk-2 is not in the repository" in saved.refusal("ls", "job/chk-2")
    assert "DIR/@latest" in saved.refusal("ls", "job/latest")


def test_a_path_where_nothing_is_mounted_is_not_taken_for_a_name(saved, tmp_path):
    name = str(tmp_path / "mnt/chk-2")
    assert "not in a ckptfs mount" in saved.refusal("save", tmp_path / "src", name)
    saved.run("save", tmp_path / "src", name.lstrip("/"))
    assert saved.run("ls", name).stdout == "sub\n"


def test_a_percentage_may_be_a_word_of_its_own(saved):
    assert saved.json("verify", "--read-data", "100%")["bytes_read"] > 0
    assert saved.json("verify", "--read-data", "job")["checkpoints"] == 1


def test_a_path_in_a_mount_stands_for_repository_and_name(saved, new_host):
    with saved.mount() as mount:
        stranger = saved.other_host()
        del stranger.env["CKPTFS_REPO"]
        job = mount.path / "job"
        assert stranger.run("latest", job).stdout == f"{job}/chk-1\n"
        assert stranger.run("ls", "@latest/sub", cwd=job).stdout == "file\n"
        saved.run("clone", "chk-1", "work", cwd=job)
        assert sorted(os.listdir(job)) == ["chk-1", "work"]
        assert saved.run("ls", "job/chk-1", cwd=job).stdout == "sub\n"
        (job / "work/more").write_text("more")
        stranger.run("seal", job / "work")
        stranger.run("forget", job / "chk-1")
        assert os.listdir(job) == ["work"]
        assert stranger.run("latest", "job", cwd=mount.path).stdout == "job/work\n"
        assert "not a directory" in stranger.refusal("seal", job / "missing")
        other = new_host().init().url
        assert "is a mount of" in saved.refusal("-r", other, "ls", job, status=USAGE)


@pytest.mark.sanitize
def test_names_cannot_drive_a_terminal_or_break_json(repo, tmp_path):
    name = b'\x1b]0;x\x07\xff"\n\xc2\x9b\xe2\x80\xae\xc3\xa9'
    (tmp_path / os.fsdecode(name)).touch()
    repo.run("save", tmp_path, name)
    for args in [["list"], ["ls", "-R"], ["ls", "-lR"], ["latest", "/"], ["ls", name + b"?"]]:
        shown = on_terminal(repo, *args, NO_COLOR="1").replace(b"\r\x1b[K", b"")
        assert rb'\x1b]0;x\x07\xff"\x0a\xc2\x9b\xe2\x80\xae' + "é".encode() in shown
        assert b"\x1b" not in shown
    assert b"\x1b[1mNAME" in on_terminal(repo, "list")
    assert base64.b64decode(repo.json("list")[0]["name_base64"]) == name
    assert repo.run("latest", "/", text=False).stdout == name + b"\n"


def test_output_that_cannot_be_written_is_a_failure(saved):
    with open("/dev/full", "w") as full:
        assert "No space left" in saved.refusal("latest", "job", stdout=full)
    reader, writer = os.pipe()
    os.close(reader)
    result = saved.run("list", stdout=writer, check=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (128 + signal.SIGPIPE, "")


def test_quiet_and_stats(saved, tmp_path):
    result = saved.run("pin", "job/chk-1", "--quiet")
    assert result.stdout + result.stderr == ""
    stats = saved.stats("list")
    assert stats["gets"] > 0
    assert stats["puts"] == stats["bytes_sent"] == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_work_that_shows_progress(repo, number):
    leader, follower = pty.openpty()
    command = ("save", "--as", "zeros", "-", "endless")
    with open("/dev/zero") as zeros, open(leader, "rb", buffering=0) as terminal:
        process = repo.popen(*command, stdin=zeros, stderr=follower, env={"TERM": "xterm"})
        os.close(follower)
        try:
            wait_until(lambda: b"/s" in terminal.read(4096), "a progress line")
            process.send_signal(number)
            assert process.wait(60) == 128 + number
        finally:
            process.kill()
    assert repo.json("list") == []


def test_an_unreachable_store_points_to_offline(new_host):
    with contextlib.closing(socket.socket()) as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        host = new_host({"CKPTFS_REPO": "s3://bucket", "AWS_ENDPOINT_URL": endpoint})
        assert "--offline" in host.refusal("list", "--retry-time", "0", status=UNREACHABLE)


def test_offline_says_how_old_the_view_is(saved):
    saved.run("list")
    os.rename(saved.url, saved.url + "-away")
    result = saved.run("list", "--offline", stderr=subprocess.STDOUT)
    assert re.search(r"offline: .* as of \d{4}-.* ago", result.stdout)
    assert "job/chk-1" in result.stdout
