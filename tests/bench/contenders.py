"""ckptfs and its peers behind one interface: init, save, restore, mount. Each can be timed."""

import contextlib
import json
import mmap
import os
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

from support import Host, arguments, is_mounted, wait_until, with_options

PASSWORD = "benchmark"


class Contender:
    """One program on one host, with its own cache, that uses the repository at `url`."""

    def __init__(self, setup, store, url, variables, scratch):
        self.setup, self.store, self.url = setup, store, url
        self.host = Host(scratch, variables | {"CKPTFS_REPO": url})
        self.endpoint = self.host.env["AWS_ENDPOINT_URL"]
        self.host.env |= self.variables()
        self.daemon = None
        self.sample = None

    def variables(self):
        return {}

    def init(self):
        pass

    def close(self):
        shutil.rmtree(self.host.home)

    def execute(self, *command, **options):
        if self.sample is None:
            return self.host.execute(*command, timeout=None, **options)
        usage = self.host.home / "usage"
        timer = ("/usr/bin/time", "-f", "%U %S %M", "-o", usage)
        result = self.host.execute(*timer, *command, timeout=None, **options)
        user, system, kib = map(float, usage.read_text().split())
        self.sample["cpu"] += user + system
        self.sample["memory"] = max(self.sample["memory"], kib * 1024)
        return result

    @contextlib.contextmanager
    def timed(self, memory=0):
        """Yields a sample that is filled in when the block ends. It covers a mount's daemon too.

        A virtual machine gives idle memory back to its host, and getting it again can cost more
        than the work. So that it does not matter who ran last, `memory` bytes are touched first.
        """
        os.sync()
        before = self._totals()
        if memory:
            mmap.mmap(-1, memory, mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()
        self.sample = sample = Counter()
        started = time.perf_counter()
        yield sample
        sample["wall"] = time.perf_counter() - started
        self.sample = None
        after = self._totals()
        sample["cpu"] += after.pop("cpu", 0) - before.get("cpu", 0)
        sample["memory"] = max(sample["memory"], after.pop("memory", 0))
        for name, total in after.items():
            sample.setdefault(name, total - before[name])

    def _totals(self):
        totals = self.store.counters(self.url)
        if self.daemon:
            process = Path(f"/proc/{self.daemon.pid}")
            ticks = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
            peak_kib = (process / "status").read_text().split("VmHWM:")[1].split()[0]
            totals["cpu"] = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
            totals["memory"] = int(peak_kib) * 1024
        return totals

    @contextlib.contextmanager
    def mounted(self):
        """Yields a function from a checkpoint's name to its path in the mount.

        The daemon ends with kill -9, so what is not in the store by then fails the check.
        """
        root = self.host.fresh_path("mnt")
        root.mkdir()
        command = arguments(self.mount_command(root))
        with (self.host.home / "log").open("w+") as log:
            self.daemon = subprocess.Popen(command, env=self.host.env, stdout=log, stderr=log)
            try:
                wait_until(
                    lambda: is_mounted(root) or self.daemon.poll() is not None, root, interval=0.001
                )
                assert is_mounted(root), Path(log.name).read_text()
                os.stat(root)  # returns once the daemon serves requests
                yield lambda name: self.path_in_mount(root, name)
            finally:
                self.daemon.kill()
                self.host.execute("fusermount3", "-uz", root, check=False)
                self.daemon.wait()
                self.daemon = None

    def path_in_mount(self, root, name):
        return root / name


class Ckptfs(Contender):
    def variables(self):
        if not self.setup.encrypt:
            return {}
        key = self.host.home / "key"
        key.touch(0o600)
        key.write_text(PASSWORD * 8)
        return {"CKPTFS_KEY_FILE": str(key), "CKPTFS_TO_KEY_FILE": str(key)}

    def run(self, *args):
        if self.sample is None or self.setup.store == "minio":  # which counts for everyone alike
            return self.execute(self.host.program, *args)
        path = self.host.fresh_path("stats")
        result = self.execute(self.host.program, *with_options(args, "--stats-file", path))
        stats = json.loads(path.read_text())
        self.sample.update(
            requests=sum(stats[verb] for verb in ("gets", "puts", "lists", "deletes")),
            sent=stats["bytes_sent"],
            received=stats["bytes_received"],
        )
        return result

    def init(self):
        self.run("init", *(["--encrypt"] if self.setup.encrypt else []))

    def save(self, source, name):
        self.run("save", *self.setup.save_options, source, f"job/{name}")

    def restore(self, name, destination):
        self.run("restore", f"job/{name}", destination)

    def mount_command(self, root):
        options = [word for option in self.setup.mount_options for word in ("-o", option)]
        return [self.host.program, "mount", self.url, root, "-f", *options]

    def path_in_mount(self, root, name):
        return root / "job" / name

    def names(self):
        listing = json.loads(self.run("list", "--json").stdout)
        return [Path(checkpoint["name"]).name for checkpoint in listing]

    def latest(self):
        return Path(self.run("latest", "job").stdout.strip()).name

    def forget_all_but_last(self):
        self.run("forget", "job", "--keep-last", 1)

    def compact(self):
        self.run("compact", "--keep-deleted", "0s", "--grace", "0s")

    def verify(self):
        self.run("verify", "--read-data")

    def differ(self, old, new):
        return lambda: self.run("diff", f"job/{old}", f"job/{new}").stdout

    def copy(self, name, to):
        self.run("copy", f"job/{name}", "--to", to.url)


class Restic(Contender):
    def variables(self):
        url = self.url.replace("s3://", f"s3:{self.endpoint}/")
        return {"RESTIC_REPOSITORY": url, "RESTIC_PASSWORD": PASSWORD}

    def run(self, *args, **options):
        return self.execute("restic", "--quiet", *args, **options)

    def init(self):
        self.run("init")

    def save(self, source, name):
        self.run("backup", "--tag", name, ".", cwd=source)

    def restore(self, name, destination):
        self.run("restore", "latest", "--tag", name, "--target", destination)

    def mount_command(self, root):
        return ["restic", "mount", "--no-lock", root]

    def path_in_mount(self, root, name):
        return root / "tags" / name / "latest"

    def snapshots(self, *options):
        return json.loads(self.run("snapshots", "--json", *options).stdout)

    def names(self):
        return [snapshot["tags"][0] for snapshot in self.snapshots()]

    def latest(self):
        return self.snapshots("latest")[-1]["tags"][0]

    def forget_all_but_last(self):
        self.run("forget", "--group-by", "", "--keep-last", 1)

    def compact(self):
        self.run("prune")

    def verify(self):
        self.run("check", "--read-data")

    def differ(self, old, new):
        ids = {snapshot["tags"][0]: snapshot["id"] for snapshot in self.snapshots()}
        return lambda: self.execute("restic", "diff", ids[old], ids[new]).stdout

    def copy(self, name, to):
        target = ("--repo", to.host.env["RESTIC_REPOSITORY"])
        source = ("--from-repo", self.host.env["RESTIC_REPOSITORY"])
        self.run("copy", *target, *source, "--tag", name, env={"RESTIC_FROM_PASSWORD": PASSWORD})


class Borg(Contender):
    def variables(self):
        return {"BORG_REPO": self.url, "BORG_PASSPHRASE": PASSWORD}

    def init(self):
        self.execute("borg", "init", "--encryption=repokey")

    def save(self, source, name):
        self.execute("borg", "create", f"::{name}", ".", cwd=source)

    def restore(self, name, destination):
        destination.mkdir()
        self.execute("borg", "extract", f"::{name}", cwd=destination)


class S5cmd(Contender):
    """Plain objects, one for each file."""

    def _copy(self, source, destination):
        self.execute("s5cmd", "--endpoint-url", self.endpoint, "cp", source, destination)

    def save(self, source, name):
        self._copy(f"{source}/", f"{self.url}/{name}/")

    def restore(self, name, destination):
        self._copy(f"{self.url}/{name}/*", f"{destination}/")

    def path_in_mount(self, root, name):
        return root / self.url.split("/", 3)[3] / name

    @property
    def bucket(self):
        return self.url.split("/")[2]


class Rclone(S5cmd):
    def variables(self):
        return {
            "RCLONE_S3_PROVIDER": "Minio",
            "RCLONE_S3_ENDPOINT": self.endpoint,
            "RCLONE_S3_ACCESS_KEY_ID": self.host.env["AWS_ACCESS_KEY_ID"],
            "RCLONE_S3_SECRET_ACCESS_KEY": self.host.env["AWS_SECRET_ACCESS_KEY"],
        }

    def mount_command(self, root):
        return ["rclone", "mount", f":s3:{self.bucket}", root, *self.setup.mount_options]


class S3fs(S5cmd):
    def mount_command(self, root):
        options = f"url={self.endpoint},use_path_request_style,tmpdir={self.host.home}"
        return ["s3fs", self.bucket, root, "-f", "-o", options]


class Curl(Contender):
    """Plain WebHDFS transfers of a checkpoint that is one file."""

    def save(self, source, name):
        (file,) = source.iterdir()
        url = self.store.rest_url(f"{self.url}/{name}", "op=CREATE")
        self.execute("curl", "-fsSL", "--upload-file", file, url)

    def restore(self, name, destination):
        url = self.store.rest_url(f"{self.url}/{name}", "op=OPEN")
        self.execute("curl", "-fsSL", "--create-dirs", "-o", destination / "random.bin", url)


class Cp(Contender):
    """A local disk."""

    def init(self):
        os.mkdir(self.url)

    def save(self, source, name):
        os.symlink(source, f"{self.url}/{name}")

    def restore(self, name, destination):
        self.execute("cp", "-r", "--reflink=never", f"{self.url}/{name}/.", destination)

    @contextlib.contextmanager
    def mounted(self):
        yield lambda name: Path(self.url, name)
