"""Drives ckptfs and its servers the way users do. The benchmark shares this module."""

import contextlib
import hashlib
import itertools
import json
import os
import shlex
import stat
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("CKPTFS_BUILD", "build")
CKPTFS = BUILD / "ckptfs"
TIMEOUT = 300  # seconds; only there so that a hang fails instead of blocking the run

# All that a child inherits: never the developer's credentials, proxies or ckptfs settings.
INHERITED = ("PATH", "ASAN_OPTIONS", "LSAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS", "G_SLICE")
LOOPBACK_ONLY = {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    "AWS_ACCESS_KEY_ID": "unused",
    "AWS_SECRET_ACCESS_KEY": "unused",
    "AWS_EC2_METADATA_DISABLED": "true",
}


class Unavailable(Exception):
    """Something that a test needs cannot be had on this machine. The test is skipped."""


def run(*command, check=True, input=None, timeout=TIMEOUT, **options):
    """Runs a command and captures its output: as bytes if text=False or the input is bytes."""
    if options.setdefault("text", not isinstance(input, bytes)):
        options.setdefault("errors", "surrogateescape")
    if input is None:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("stdout", subprocess.PIPE)
    options.setdefault("stderr", subprocess.PIPE)
    argv = arguments(command)
    result = subprocess.run(argv, input=input, timeout=timeout, **options)
    if check and result.returncode != 0:
        raise AssertionError(f"{shlex.join(argv)} exited {result.returncode}: {result.stderr}")
    return result


def arguments(command):
    return [os.fsdecode(word) if isinstance(word, bytes) else str(word) for word in command]


def deps(function, *args):
    """Calls a function of tests/deps.sh, such as deps_apt, and returns what it prints."""
    script = ("bash", "-c", '. "$0" && "$@"', ROOT / "tests/deps.sh", function, *args)
    result = run(*script, check=False, timeout=None)
    if result.returncode != 0:
        raise Unavailable(f"cannot install {' '.join(args)}: {result.stderr[-500:]}")
    return result.stdout.strip()


def wait_until(condition, what, timeout=60, interval=0.01):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(interval)
    return value


@contextlib.contextmanager
def server(kind, state):
    """Runs tests/serve.sh KIND, and yields the variables that it exports."""
    serve = ROOT / "tests/serve.sh"
    # Files, not pipes: the server outlives the script and might keep a pipe open.
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        status = subprocess.call([serve, kind, state], stdout=out, stderr=err)
        out.seek(0)
        err.seek(0)
        exports, complaint = out.read(), err.read()
    try:
        if status == 77:
            raise Unavailable(f"{kind}: {complaint}")
        assert status == 0, f"{kind} did not start: {complaint}"
        words = shlex.split(exports, comments=True)
        yield dict(word.split("=", 1) for word in words if "=" in word)
    finally:
        run(serve, "stop", state, check=False)


class Host:
    """One machine's view of a repository: its own home, cache and environment.

    `variables` name the store, CKPTFS_REPO among them. Tests may change `env` at any time.
    `wrapper` is a command, such as nsenter, through which everything on this host runs.
    """

    def __init__(self, directory, variables):
        self.directory = Path(directory)
        self.home = Path(tempfile.mkdtemp(prefix="host-", dir=directory))
        self.cache = self.home / "cache"
        self.program = CKPTFS
        self.wrapper = []
        self.env = {name: os.environ[name] for name in INHERITED if name in os.environ}
        self.env |= LOOPBACK_ONLY | variables
        self.env |= {"HOME": str(self.home), "CKPTFS_CACHE_DIR": str(self.cache), "LANG": "C.UTF-8"}
        self._numbers = itertools.count(1)

    @property
    def url(self):
        return self.env["CKPTFS_REPO"]

    def init(self, encrypt=False):
        if encrypt:
            key = self.home / "key"
            key.touch(0o600)
            key.write_text(os.urandom(32).hex())
            self.env["CKPTFS_KEY_FILE"] = str(key)
        self.run("init", *(["--encrypt"] if encrypt else []))
        return self

    def other_host(self, **variables):
        """The same repository, seen with an empty cache."""
        return Host(self.directory, self.env | variables)

    def execute(self, *command, env=None, **options):
        """Runs any program on this host. `env` adds to the host's variables."""
        return run(*self.wrapper, *command, env=self.env | (env or {}), **options)

    def run(self, *args, **options):
        return self.execute(self.program, *args, **options)

    def refusal(self, *args, status=1, **options):
        """Runs a command that must fail with one line, and returns that line."""
        result = self.run(*args, check=False, **options)
        assert (result.returncode, result.stderr.count("\n")) == (status, 1), result.stderr
        return result.stderr

    def json(self, *args, **options):
        """Runs a command with --json, and returns what it printed, parsed."""
        return json.loads(self.run(*with_options(args, "--json"), **options).stdout)

    def stats(self, *args, **options):
        """Runs a command, and returns its counts of store requests and bytes."""
        path = self.fresh_path("stats")
        self.run(*with_options(args, "--stats-file", path), **options)
        return json.loads(path.read_text())

    def popen(self, *args, env=None, **options):
        argv = arguments([*self.wrapper, self.program, *args])
        return subprocess.Popen(argv, env=self.env | (env or {}), **options)

    def mount(self, *options, path=None):
        return Mount(self, options, path or self.fresh_path("mnt"))

    def fresh_path(self, stem):
        return self.home / f"{stem}-{next(self._numbers)}"


def with_options(args, *options):
    """Adds options to a command line, ahead of any `--`."""
    end = args.index("--") if "--" in args else len(args)
    return (*args[:end], *options, *args[end:])


def is_mounted(path, pid="self"):
    """Asks the kernel's table, since stat fails or hangs once a FUSE daemon has died."""
    escaped = str(path).replace("\\", r"\134").replace(" ", r"\040")
    table = Path(f"/proc/{pid}/mountinfo").read_text(errors="surrogateescape")
    return any(line.split(" ")[4] == escaped for line in table.splitlines())


class Mount:
    """A ckptfs daemon in the foreground, for a `with` block, at whose end it is unmounted.

    The block fails if the daemon crashed or could not unmount cleanly. A test that expects
    trouble calls umount(check=False) or kill() itself.
    """

    def __init__(self, host, options, path):
        self.host = host
        self.options = options
        self.path = Path(path)
        self.log = host.fresh_path("mount-log")
        self.process = None
        self._ended = False

    def __enter__(self):
        if not os.path.exists("/dev/fuse"):
            raise Unavailable("this machine has no /dev/fuse")
        self.host.execute("mkdir", "-p", self.path)
        options = ["-o", ",".join(self.options)] if self.options else []
        with self.log.open("w") as log:
            command = ("mount", self.host.url, self.path, "-f", *options)
            self.process = self.host.popen(*command, stdout=log, stderr=log)
        try:
            wait_until(self._is_up, "the mount")
        except BaseException:
            self.kill()
            raise
        return self

    def _is_up(self):
        assert self.process.poll() is None, f"mount failed: {self.log.read_text()}"
        return is_mounted(self.path, self.process.pid)

    def umount(self, check=True):
        """Runs `ckptfs umount`, and returns its result."""
        try:
            result = self.host.run("umount", self.path, check=check)
            if result.returncode == 0:
                status = self.process.wait(TIMEOUT)
                assert status == 0 or not check, f"the daemon exited {status}"
            return result
        finally:
            self.kill()

    def kill(self):
        """kill -9, as if the host were lost. Then detaches the dead mount."""
        self._ended = True
        self.process.kill()
        self.host.execute("fusermount3", "-uz", self.path, check=False)
        self.process.wait(TIMEOUT)

    def __exit__(self, failure, *_):
        try:
            if failure:
                self.kill()
            elif not self._ended:
                self.umount()
        finally:
            print(self.log.read_text(errors="replace"), end="")  # pytest shows it on failure


def describe_entry(path):
    status = os.lstat(path)
    names = os.listxattr(path, follow_symlinks=False)
    entry = {
        "mode": stat.filemode(status.st_mode),
        "owner": (status.st_uid, status.st_gid),
        "mtime": status.st_mtime_ns,
        "xattrs": {name: os.getxattr(path, name, follow_symlinks=False) for name in names},
    }
    if stat.S_ISREG(status.st_mode):
        with open(path, "rb") as file:
            entry["content"] = (status.st_size, hashlib.file_digest(file, "sha256").hexdigest())
    elif stat.S_ISLNK(status.st_mode):
        entry["target"] = os.readlink(path)
    elif stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode):
        entry["device"] = status.st_rdev
    return entry, status


def describe_tree(root, ignore=()):
    """Maps each path under `root`, and "." for itself, to all that tar would keep of it."""
    tree, first_names, pending = {}, {}, ["."]
    while pending:
        name = pending.pop()
        path = os.path.join(root, name)
        entry, status = describe_entry(path)
        if stat.S_ISDIR(status.st_mode):
            pending += [os.path.join(name, child) for child in sorted(os.listdir(path))]
        else:
            entry["links"] = first_names.setdefault((status.st_dev, status.st_ino), name)
        tree[name] = {field: value for field, value in entry.items() if field not in ignore}
    return tree


def assert_same_tree(a, b, ignore=()):
    """Compares content and metadata. `ignore` may hold mode, owner, mtime, xattrs and links."""
    left, right = describe_tree(a, ignore), describe_tree(b, ignore)
    differences = [
        f"{name!r}: {left.get(name)} != {right.get(name)}"
        for name in sorted(left.keys() | right.keys())
        if left.get(name) != right.get(name)
    ]
    assert not differences, f"{a} and {b} differ:\n" + "\n".join(differences[:10])
