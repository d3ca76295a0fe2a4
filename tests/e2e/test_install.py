"""ckptfs as it is installed, away from the checkout, and the examples that come with it."""

import os
import re
import shutil

import pytest

import flink
from support import BUILD, ROOT, assert_same_tree, deps, run

pytestmark = pytest.mark.xdist_group("install")
EXAMPLES = ROOT / "tools/examples"


@pytest.fixture(scope="module")
def usr(tmp_path_factory):
    """Installs the package under a root of its own. dpkg checks it against the real packages."""
    root = tmp_path_factory.mktemp("root")
    script = ROOT / "tools/package/build-deb.sh"
    package = run(script, root, env=os.environ | {"CKPTFS_BUILD": str(BUILD)}).stdout.strip()
    for folder in ["updates", "info"]:
        (root / "var/lib/dpkg" / folder).mkdir(parents=True)
    shutil.copy("/var/lib/dpkg/status", root / "var/lib/dpkg")
    (root / "var/lib/dpkg/info/format").write_text("1\n")
    options = (f"--root={root}", "--log=/dev/null", "--force-not-root", "--force-bad-path")
    run("dpkg", *options, "--no-triggers", "--path-include=*", "--install", package)
    return root / "usr"


def use(host, program):
    host.program = program
    host.env["PATH"] = f"{program.parent}:{host.env['PATH']}"
    return host


def assert_does_the_main_job(host, directory):
    source = directory / "state"
    source.mkdir()
    (source / "table").write_bytes(os.urandom(1 << 20))
    host.run("init", cwd=directory)
    host.run("save", "state", "job/chk-1", cwd=directory)
    reader = use(host.other_host(), host.program)
    with reader.mount() as mount:
        latest = reader.run("latest", mount.path / "job").stdout.strip()
        run("cp", "-a", latest, directory / "restored")
    assert_same_tree(source, directory / "restored")


def test_the_package_does_the_main_job(usr, new_host, tmp_path):
    assert_does_the_main_job(use(new_host(), usr / "bin/ckptfs"), tmp_path)


def test_a_clone_installs_and_does_the_main_job(new_host, tmp_path):
    deps("deps_apt", "git")
    origin, clone, prefix = tmp_path / "origin", tmp_path / "clone", tmp_path / "prefix"
    git = ("git", f"--git-dir={origin}", f"--work-tree={ROOT}")
    run("git", "init", "--bare", origin)
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Test")
    run("git", "clone", origin.as_uri(), clone)

    in_clone = {"cwd": clone, "env": os.environ | {"CCACHE_NOHASHDIR": "1"}, "timeout": 900}
    run("meson", "setup", "build", f"--prefix={prefix}", "--buildtype=plain", **in_clone)
    run("meson", "compile", "-C", "build", "product", **in_clone)
    run("meson", "install", "-C", "build", "--no-rebuild", **in_clone)
    shutil.rmtree(clone)
    assert_does_the_main_job(use(new_host(), prefix / "bin/ckptfs"), tmp_path)


@pytest.mark.parametrize("program", ["sbin/mount.fuse.ckptfs", "bin/ckptfs"])
def test_the_command_lines_that_fstab_gives(usr, repo, tmp_path, program):
    repo.run("save", "--as", "file", "-", "chk", input="contents")
    caches = f"cache-dir={repo.home}/a,{repo.home}/b"
    repo.execute(
        usr / program, repo.url, tmp_path, "-o", f"ro,_netdev,{caches},x-systemd.automount"
    )
    try:
        assert (tmp_path / "chk/file").read_text() == "contents"
        assert os.statvfs(tmp_path).f_flag & os.ST_RDONLY
        assert (repo.home / "b").is_dir()
    finally:
        repo.run("umount", tmp_path)


def test_systemd_accepts_the_units(usr, tmp_path):
    deps("deps_apt", "systemd")
    units = [*usr.glob("lib/systemd/system/*"), *usr.glob("share/doc/ckptfs/examples/ckptfs-*")]
    assert len(units) == 4
    for unit in units:
        (tmp_path / unit.name).write_text(
            unit.read_text().replace("=ckptfs ", f"={usr}/bin/ckptfs ")
        )
    names = [tmp_path / unit.name.replace("@", "@prod") for unit in units]
    assert str(tmp_path) not in run("systemd-analyze", "verify", "--man=no", *names).stderr


def test_man_pages(usr):
    deps("deps_apt", "groff-base")
    pages = {}
    for page in usr.glob("share/man/man1/*.gz"):
        result = run("groff", "-man", "-ww", "-Tascii", "-P-cbu", input=run("zcat", page).stdout)
        assert result.stderr == ""
        pages[page.name] = result.stdout
    assert "CKPTFS_CACHE_DIR" in pages["ckptfs.1.gz"]
    assert "--keep-within TIME" in pages["ckptfs-forget.1.gz"]


COMPLETIONS = pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("forg", "forget"),
        ("ke", "key"),
        ("key rem", "remove"),
        ("forget list --keep-l", "--keep-last"),
        ("key add --new-k", "--new-key-file"),
        ("compact --order l", "lifo"),
    ],
)


@COMPLETIONS
def test_bash_completion(usr, typed, completed):
    script = """. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _ckptfs ckptfs "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}" """
    file = usr / "share/bash-completion/completions/ckptfs"
    assert run("bash", "-c", script, file, "ckptfs", *typed.split()).stdout == completed + "\n"


@COMPLETIONS
def test_zsh_completion(usr, typed, completed):
    deps("deps_apt", "zsh")
    # Types the line and a tab into a real shell, in which `ckptfs` prints its last argument.
    script = r"""zmodload zsh/zpty; zpty shell zsh -fi
        zpty -w shell "fpath=($0 \$fpath); autoload compinit; compinit -uD"
        zpty -w shell 'ckptfs() { print "<${@[-1]%=}>" done; }; print ready$?'
        zpty -r shell seen '*ready0*'
        zpty -w shell "ckptfs $1"$'\t'
        zpty -r shell seen '*> done*'; print -r $seen"""
    folder = usr / "share/zsh/vendor-completions"
    assert f"<{completed}>" in run("zsh", "-fc", script, folder, typed, timeout=60).stdout


def test_getting_started_runs_as_written(usr, new_host):
    deps("deps_apt", "openssl")
    host = use(new_host(), usr / "bin/ckptfs")
    page = (usr / "share/doc/ckptfs/getting-started.md").read_text()
    blocks = re.findall(r"```sh\n(.*?)```", page.split("## Save and restore")[1], re.DOTALL)
    try:
        host.execute("sh", "-ec", "".join(blocks), cwd=host.home)
    finally:
        host.run("umount", host.home / "mnt", check=False)
    for copy in ["restored", "recovered"]:
        assert_same_tree(host.home / "state", host.home / copy)


def test_nightly_backup_example(repo, tmp_path):
    use(repo, repo.program)
    for night in range(5):
        (tmp_path / "orders").write_text(f"night {night}")
        repo.execute(EXAMPLES / "nightly-backup.sh", tmp_path, "nightly")
    assert len(repo.json("list")) in (3, 4)  # 4 across midnight
    assert repo.run("cat", "nightly/@latest/orders").stdout == "night 4"
    kept = repo.json("list")
    failed = repo.execute(EXAMPLES / "nightly-backup.sh", tmp_path / "gone", "nightly", check=False)
    assert (failed.returncode, repo.json("list")) == (1, kept)


def test_rocksdb_loop_example(repo, tmp_path):
    deps("deps_apt", "rocksdb-tools")
    batch = """echo >>batches; n=$(wc -l <batches)
        [ "$n" -le 4 ] && ldb --db=db --create_if_missing put "key$n" "value$n" """
    use(repo, repo.program)
    repo.execute(EXAMPLES / "rocksdb-loop.sh", "db", "orders", "sh", "-c", batch, cwd=tmp_path)
    assert len(repo.json("list")) == 3
    repo.other_host().run("restore", "orders/@latest", tmp_path / "restored")
    assert run("ldb", f"--db={tmp_path}/restored", "scan").stdout.count("value") == 4


def test_flink_example(repo):
    text = (EXAMPLES / "flink-config.yaml").read_text()
    options = text.split(" -o ")[1].split()[0]
    state = {"key": "value"}
    with repo.mount(options) as mount:
        lines = text.replace("/mnt/ckpt", str(mount.path)).splitlines()
        settings = dict(line.split(": ") for line in lines if not line.startswith("#"))
        directory = settings["execution.checkpointing.dir"]
        with flink.Job(directory, settings) as job:
            job.put(state.items())
            job.checkpoint()
        latest = repo.run("latest", mount.path / "jobs" / flink.JOB).stdout.strip()
        with flink.Job(mount.path / "later", settings, restore=latest) as job:
            assert job.get(state) == state
