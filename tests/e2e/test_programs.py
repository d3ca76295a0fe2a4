"""Databases and copy tools use the mount unchanged, and what they wrote outlives their host."""

import contextlib
import shutil

import pytest

import records
from databases import POSTGRES, Postgres, RocksDB, SQLite
from namespaces import unprivileged_host
from support import assert_same_tree, deps, run

RECORDS = 20_000


@contextlib.contextmanager
def after_losing(mount):
    """Kills the daemon, and yields the same tree as a host with an empty cache sees it."""
    mount.kill()
    with mount.host.other_host().mount() as second:
        yield second.path


def sealed(host):
    return sorted(entry["name"] for entry in host.json("list") if entry["state"] == "sealed")


def fill(database, rounds, state):
    changes = dict(next(rounds))
    database.put(changes.items())
    return state | changes


def parse_rows(text, separator):
    return dict(line.split(separator, 1) for line in text.splitlines())


def scan(directory):
    return parse_rows(run("ldb", f"--db={directory}", "scan").stdout, " : ")


@pytest.fixture
def mount(s3_repo):
    with s3_repo.mount() as mounted:
        yield mounted


@pytest.mark.parametrize(
    "count", [100_000, pytest.param(14_000_000, marks=pytest.mark.long, id="1GB")]
)
def test_rocksdb_checkpoints_upload_only_their_new_files(s3_repo, tmp_path, count):
    def scan_digest(directory):
        pipeline = 'ldb --db="$0" scan | sha256sum'
        return run("bash", "-o", "pipefail", "-c", pipeline, directory).stdout

    names, known = [f"chk-{number}" for number in range(1, 6)], set()
    with RocksDB() as database:
        for name, changes in zip(names, records.rounds(count), strict=False):
            database.put(changes)
            database.checkpoint(tmp_path / name)
            files = {
                file.stat().st_ino: file.stat().st_size for file in (tmp_path / name).iterdir()
            }
            new_bytes = sum(size for inode, size in files.items() if inode not in known)
            known |= files.keys()
            sent = s3_repo.stats("save", tmp_path / name, f"db/{name}")["bytes_sent"]
            assert 0 < sent <= new_bytes * 1.02

    with s3_repo.other_host().mount() as mounted:
        last = names[-1]
        assert scan_digest(mounted.path / "db" / last) == scan_digest(tmp_path / last)
        for name in names:
            run("cp", "-a", mounted.path / "db" / name, tmp_path / "copy")
            assert_same_tree(tmp_path / name, tmp_path / "copy")
            shutil.rmtree(tmp_path / "copy")


@pytest.mark.sanitize
def test_rocksdb_checkpoint_api_seals_its_directory(mount):
    rounds, states, state = records.rounds(RECORDS), {}, {}
    with RocksDB() as database:
        for name in ("chk-1", "chk-2"):
            state = states[name] = fill(database, rounds, state)
            database.checkpoint(mount.path / name)
    with after_losing(mount) as root:
        assert {name: scan(root / name) for name in states} == states
    assert sealed(mount.host) == list(states)


def test_rocksdb_backup_engine(mount, tmp_path):
    rounds, state = records.rounds(RECORDS), {}
    with RocksDB() as database:
        for _ in range(2):
            state = fill(database, rounds, state)
            run(*database.ldb, "backup", f"--backup_dir={mount.path}/backups")
    with after_losing(mount) as root:
        run("ldb", f"--db={tmp_path}/restored", "restore", f"--backup_dir={root}/backups")
    assert scan(tmp_path / "restored") == state


@pytest.mark.sanitize
def test_rocksdb_opens_a_clone_for_writing(mount):
    with RocksDB() as database:
        state = fill(database, records.rounds(RECORDS), {})
        database.checkpoint(mount.path / "chk-1")
    mount.host.run("clone", "chk-1", "live")
    for command in (("put", "new", "1"), ("compact",), ("put", "newer", "2")):
        run("ldb", f"--db={mount.path}/live", *command)
    with after_losing(mount) as root:
        assert scan(root / "live") == state | {"new": "1", "newer": "2"}
        assert scan(root / "chk-1") == state


@pytest.mark.sanitize
def test_sqlite_backup(mount):
    with SQLite() as database:
        state = fill(database, records.rounds(RECORDS), {})
        database.checkpoint(mount.path / "backup")
    with after_losing(mount) as root:
        # A journal that came back would roll the backup back to nothing.
        assert [file.name for file in (root / "backup").iterdir()] == ["state.db"]
        sqlite = ("sqlite3", root / "backup/state.db")
        assert run(*sqlite, "PRAGMA integrity_check").stdout == "ok\n"
        assert parse_rows(run(*sqlite, "SELECT * FROM state").stdout, "|") == state


def test_pg_basebackup(mount):
    with Postgres() as database:
        state = fill(database, records.rounds(RECORDS), {})
        database.checkpoint(mount.path / "base")
    with after_losing(mount) as root:
        run(POSTGRES / "pg_verifybackup", root / "base")
        with Postgres(backup=root / "base") as restored:
            assert parse_rows(restored.query("TABLE state"), "|") == state


MAKE_SOURCE = """
mkdir -p source/deep/er source/empty && cd source
seq 200000 >large; echo text >'deep/er/with space'; : >nothing
echo fixed >read-only; chmod 444 read-only
echo true >program; chmod 750 program
ln -s deep/er link; ln large deep/large-too
setfattr -n user.origin -v test program
chmod 700 deep
find . -exec touch -h -d '2020-02-02 02:02:02.123456789' {} +
"""

COPIES = {
    "cp": "cp -a source $mnt/copy",
    "mv": "cp -a source moving && mv moving $mnt/copy",
    "tar": "mkdir $mnt/copy; tar -cC source --posix --xattrs . | tar -xpC $mnt/copy --xattrs",
    "rsync": "rsync -aX source/ $mnt/copy",
}


class User:
    """Someone other than root, with a tree named `source` at home and the repository at $mnt."""

    def __init__(self, mount):
        self.mount = mount
        self.source = mount.host.home / "source"
        self.shell(MAKE_SOURCE)

    def shell(self, script):
        variables = {"mnt": str(self.mount.path)}
        self.mount.host.execute("bash", "-eo", "pipefail", "-c", f"cd\n{script}", env=variables)

    def commit_attributes(self):
        """Modes and times are not waited for, but go to the store with the next change that is."""
        self.shell("mkdir $mnt/next-change")


@pytest.fixture
def user(new_host, minio):
    deps("deps_apt", "attr", "rsync")
    with unprivileged_host(new_host(minio).env) as host, host.init().mount() as mounted:
        yield User(mounted)


@pytest.mark.sanitize
@pytest.mark.parametrize("tool", COPIES)
def test_copy_tool_keeps_content_and_metadata(user, tool):
    user.shell(COPIES[tool])
    user.commit_attributes()
    with after_losing(user.mount) as root:
        assert_same_tree(user.source, root / "copy", ignore=["links"])


def test_rsync_snapshots_with_link_dest(user):
    user.shell("""
        rsync -aX source/ $mnt/monday.tmp && mv -T $mnt/monday.tmp $mnt/monday
        cp -a source monday && echo changed >>'source/deep/er/with space' && rm source/nothing
        touch -d 2021-01-01 source
        rsync -aX --link-dest=../monday source/ $mnt/tuesday.tmp
        mv -T $mnt/tuesday.tmp $mnt/tuesday
    """)
    with after_losing(user.mount) as root:
        assert_same_tree(user.source.with_name("monday"), root / "monday", ignore=["links"])
        assert_same_tree(user.source, root / "tuesday", ignore=["links"])
    assert sealed(user.mount.host) == ["monday", "tuesday"]


def test_shell_redirection(user):
    user.shell("""
        { echo one; /bin/echo two; echo three; } >$mnt/group
        echo four >>$mnt/group
        seq 100000 >$mnt/replaced; echo short >$mnt/replaced
        : >$mnt/empty
    """)
    with after_losing(user.mount) as root:
        contents = {file.name: file.read_text() for file in root.iterdir()}
    assert contents == {"group": "one\ntwo\nthree\nfour\n", "replaced": "short\n", "empty": ""}


def test_rm_rf_removes_sealed_and_unsealed_trees(user):
    user.shell("""
        for name in kept doomed; do
            cp -a source $mnt/$name.tmp && mv -T $mnt/$name.tmp $mnt/$name
        done
        cp -a source $mnt/unsealed
        rm -rf $mnt/doomed $mnt/unsealed
    """)
    with after_losing(user.mount) as root:
        assert [path.name for path in root.iterdir()] == ["kept"]
        assert_same_tree(user.source, root / "kept", ignore=["links"])
    assert sealed(user.mount.host) == ["kept"]
