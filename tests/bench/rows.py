"""The rows of the benchmark: the work, who does it, and the target that ckptfs should meet."""

import dataclasses

import cases
import scale
from contenders import Borg, Ckptfs, Cp, Curl, Rclone, Restic, S3fs, S5cmd
from session import Setup


class Case:
    """A function of cases.py, with a setup and its other arguments. Rows may share one."""

    def __init__(self, work, setup, *args, label=None):
        self.work, self.setup, self.args = work, setup, args
        self.label = label or setup.label
        self.key = " ".join(map(str, [work.__name__, *args, "/", setup]))


@dataclasses.dataclass
class Row:
    """`ours` should be `better` times the best of `peers`, or cost `at_most` times as much."""

    name: str
    title: str
    ours: Case
    peers: list = ()
    metric: str = "wall"
    better: float = None
    at_most: float = None
    under: float = None  # a limit on the metric itself
    once: bool = False  # its figures do not vary, or come from many samples already

    @property
    def cases(self):
        return [self.ours, *self.peers]


def race(name, title, work, ours, *peers, **target):
    """A row in which all do the same work: a function of cases.py, then its arguments."""
    ours, *peers = (Case(work[0], setup, *work[1:]) for setup in (ours, *peers))
    return Row(name, title, ours, peers, **target)


def local(*setups):
    return [setup.but(store="directory") for setup in setups]


def distant(*setups):
    return [setup.but(delay=0.03) for setup in setups]


def mounted(setup, *options, **changes):
    return setup.but(mount_options=options, **changes)


PLAIN = Setup("ckptfs", Ckptfs)
ENCRYPTED = PLAIN.but(encrypt=True)  # like with like: restic and borg encrypt
RESTIC = Setup("restic", Restic)
BORG = Setup("borg", Borg)
S5CMD = Setup("s5cmd", S5cmd)
S3FS = Setup("s3fs", S3fs)
RCLONE = Setup("rclone", Rclone)
RCLONE_CACHED = mounted(RCLONE, "--vfs-cache-mode=full", label="rclone with its cache")
CP = Setup("cp", Cp, "directory")
NOXATTR = mounted(PLAIN, "noxattr")
BACKUP_TOOLS = local(ENCRYPTED, BORG, RESTIC)
SERIES = ("flink", "redis", "sqlite", "postgres", "rocksdb", "weights-all", "weights-rows")

SAVE = (cases.save, "random")
RESTORE = (cases.restore_cold, "random")
COPY_OUT = (cases.copy_out, "random")
SMALL_IN = (cases.copy_in_small, 500)
FLINK_2 = (cases.save, "flink", 2)

# fmt: off
SAVING = [
    race("save-dir", "First save, 1 GiB, to a directory", SAVE, *BACKUP_TOOLS, better=3),
    race("save-s3", "First save, 1 GiB, to MinIO", SAVE, ENCRYPTED, RESTIC, better=3),
    race("save-s3-raw", "The same, beside a raw upload", SAVE, PLAIN, S5CMD, at_most=1.25),
    race("save-memory", "The same, peak memory", SAVE, ENCRYPTED, metric="memory", under=2**28),
    race("save-again", "The same bytes under a new name", (cases.save_again, "random", True),
         *BACKUP_TOOLS, better=4),
    race("save-flink-1", "First Flink heap checkpoint", (cases.save, "flink"), *BACKUP_TOOLS,
         better=2),
    race("save-flink-2-borg", "Second Flink heap checkpoint, beside borg", FLINK_2,
         *local(ENCRYPTED, BORG), better=3),
    race("save-flink-2-restic", "Second Flink heap checkpoint, beside restic", FLINK_2,
         *local(ENCRYPTED, RESTIC), better=8),
    race("save-small", "13,000 small files, first save", (cases.save, "small-files"),
         *BACKUP_TOOLS, better=2.5),
    race("save-unchanged", "13,000 small files, unchanged",
         (cases.save_again, "small-files", False), *BACKUP_TOOLS, better=6),
]

READING = [
    race("restore-cold", "Cold restore, 1 GiB, MinIO", RESTORE, ENCRYPTED, RESTIC, better=2),
    race("restore-cold-raw", "The same, beside a raw download", RESTORE, PLAIN, S5CMD,
         at_most=1.25),
    race("restore-warm", "Warm restore, 1 GiB", (cases.restore_warm,), PLAIN, CP, at_most=1.25),
    race("read-cold", "Cold cp from the mount, 1 GiB", COPY_OUT, PLAIN, RCLONE, S3FS, better=2),
    race("read-cold-restic", "The same, beside restic", COPY_OUT, ENCRYPTED, RESTIC, better=4),
    race("read-memory", "The same, peak memory", COPY_OUT, ENCRYPTED, metric="memory",
         under=2**28),
    race("read-warm", "Warm cp from the mount, 1 GiB", (*COPY_OUT, True), PLAIN, RCLONE_CACHED,
         better=2),
    race("read-small", "cp -r of 13,000 small files from the mount",
         (cases.copy_out, "small-files"), ENCRYPTED, RESTIC, better=6),
]

WRITING = [
    race("write-large", "cp of 1 GiB into the mount", (cases.copy_in,), PLAIN, S3FS, RCLONE,
         better=2),
    race("write-stream", "Flink's state in 20 KiB writes, then fsync", (cases.stream_in, 1),
         PLAIN, S3FS, RCLONE, better=2),
    race("write-stream-2", "The same for a second checkpoint, with noxattr", (cases.stream_in, 2),
         NOXATTR, S3FS, better=4),
    race("write-small", "500 small files into the mount", SMALL_IN, PLAIN, S3FS, better=5),
    race("write-small-async", "The same with async", SMALL_IN, mounted(PLAIN, "async"), S3FS,
         better=50),
]

STARTING = [
    race("start-up", "Fixed start-up: listing an empty repository", (cases.start_up,),
         *local(ENCRYPTED, RESTIC)),
    race("start-list", "list, warm", (cases.ask, "names"), *local(ENCRYPTED, RESTIC), better=10),
    race("start-latest", "latest, warm", (cases.ask, "latest"), *local(ENCRYPTED, RESTIC),
         better=10),
    race("start-mount", "mount, until usable", (cases.start_mount,), *local(ENCRYPTED, RESTIC),
         better=10),
]


def byte_rows():
    gains = {"flink": 25, "redis": 25, "sqlite": 18}
    both = local(ENCRYPTED, RESTIC)
    for name in SERIES:
        work = (cases.bytes_sent, name, 8)
        target = {"better": gains[name]} if name in gains else {"at_most": 1.05}
        yield race(f"bytes-{name}", f"Bytes sent: {name}, checkpoints 2 to 8", work, *both,
                   metric="sent", once=True, **target)
        yield race(f"bytes-{name}-first", f"Bytes sent: {name}, first checkpoint", work, *both,
                   metric="first_sent", once=True, at_most=1.05)
    yield race("bytes-flink-40", "Bytes sent: flink, checkpoints 2 to 40",
               (cases.bytes_sent, "flink", 40), *both, metric="sent", once=True, better=14)


def delta_rows():
    no_deltas = PLAIN.but(label="deltas off", save_options=("--no-deltas",))
    for name in SERIES:
        yield race(f"deltas-{name}", f"Time with deltas: {name}, checkpoints 1 to 3",
                   (cases.save, name, 1, 3), *local(PLAIN, no_deltas), at_most=1.1)
    for suffix, note, setup in (("", "", PLAIN), ("-30ms", ", +30 ms", *distant(PLAIN))):
        yield Row(f"chain{suffix}", f"Cold restore at the deepest chain{note}",
                  Case(cases.restore_cold, setup, "flink", 9, 9),
                  [Case(cases.restore_cold, setup, "flink", 1, 9, label="first checkpoint")],
                  at_most=1.5)


def distant_rows():
    (ours,) = distant(PLAIN)
    yield race("30ms-save", "Save, 1 GiB, +30 ms", SAVE, *distant(PLAIN, S5CMD))
    yield race("30ms-restore", "Cold restore, 1 GiB, +30 ms", RESTORE, *distant(PLAIN, S5CMD))
    for name, what in (("random", "1 GiB"), ("rocksdb", "RocksDB")):
        yield Row(f"30ms-read-{name}", f"Cold cp from the mount, {what}, +30 ms",
                  Case(cases.copy_out, ours, name),
                  [Case(cases.restore_cold, ours, name, label="cold restore")], at_most=1.3)
    yield race("30ms-write", "cp of 1 GiB into the mount, +30 ms", (cases.copy_in,),
               *distant(PLAIN, S3FS))
    yield race("30ms-write-stream", "Flink's state in 20 KiB writes, +30 ms", (cases.stream_in, 1),
               *distant(PLAIN, S3FS))


def compaction_rows():
    ours, restic = local(ENCRYPTED, RESTIC)
    yield race("prune", "Compacting 40 checkpoints down to the last", (cases.prune, 40), ours,
               restic, better=2)
    yield Row("prune-space", "Bytes left after that", Case(cases.prune, ours, 40),
              [Case(cases.save_last_alone, ours, 40, label="a fresh repository")], "stored",
              at_most=1.15)
    for name, mode in (("off", "off"), ("online", "online"), ("offline", "schedule")):
        for metric in ("median", "p99"):
            yield race(f"latency-{name}-{metric}",
                       f"An 18 MB checkpoint into the mount, compaction {name}: {metric}",
                       (cases.checkpoint_latency, 100), mounted(PLAIN, f"compaction={mode}"),
                       metric=metric, once=True)


def churn_rows():
    (ours,) = local(PLAIN)
    figures = {"objects": "objects", "stored": "bytes stored", "memory": "the mount's memory",
               "wall": "a new host's start-up"}
    for metric, what in figures.items():
        yield Row(f"churn-{metric}", f"After 20,000 commits: {what}",
                  Case(cases.churn, ours, 20_000),
                  [Case(cases.churn, ours, 5_000, label="after 5,000")], metric, once=True)


def flink_rows():
    places = (NOXATTR, CP.but(label="local disk"), S5CMD.but(label="Flink's S3 plugin"))
    figures = (("first", "first", "first checkpoint"), ("second", "wall", "second checkpoint"),
               ("restore", "restore", "restore"))
    for name, metric, what in figures:
        yield race(f"flink-{name}", f"A Flink job's own time: {what}", (cases.flink_job,), *places,
                   metric=metric, once=True)


def scale_rows():
    (ours,) = local(PLAIN)
    for name, title, work, *args, size in (
        ("files", "1 million files", scale.files, 1000, 1_000_000),
        ("directory", "100,000 files in one directory", scale.files, 100_000, 100_000),
        ("file", "A file of 20 GiB", scale.large_file, 20 * 2**30),
        ("checkpoints", "10,000 checkpoints", scale.checkpoints, 10_000),
        ("index", "An index of 16 million chunks", scale.index, 16_000_000),
    ):
        whole = Case(work, ours, *args, size)
        yield Row(f"scale-{name}", title, whole,
                  [Case(work, ours, *args, size // 10, label="a tenth of that")], once=True)
        yield Row(f"scale-{name}-memory", "The same, peak memory", whole, metric="memory",
                  under=2**29, once=True)
        yield Row(f"scale-{name}-small", "The same, then a save of 1 MiB", whole,
                  [Case(scale.empty, ours, label="into an empty repository")], "small",
                  at_most=1.5, once=True)


UNENCRYPTED = PLAIN.but(label="unencrypted")
ON_HDFS = (PLAIN.but(store="hdfs"), Setup("curl", Curl, "hdfs"))

COSTS = [
    race("encrypt-save", "Save with encryption", SAVE, ENCRYPTED, UNENCRYPTED, at_most=1.2),
    race("encrypt-restore", "Cold restore with encryption", RESTORE, ENCRYPTED, UNENCRYPTED,
         at_most=1.2),
    Row("cache-disks", "Warm restore from three disks of 100 MiB/s",
        Case(cases.restore_from_slow_disks, PLAIN, 3),
        [Case(cases.restore_from_slow_disks, PLAIN, 1, label="one disk")], better=2.5),
    race("hdfs-save", "Save, 1 GiB, to HDFS", SAVE, *ON_HDFS, at_most=1.25),
    race("hdfs-restore", "Cold restore, 1 GiB, HDFS", RESTORE, *ON_HDFS, at_most=1.25),
]

OTHER = [
    race("commit-rate", "Commits a second, 16 mounts", (cases.commit_rate, 16, 25), PLAIN,
         metric="rate"),
    race("commit-rate-30ms", "Commits a second, 16 mounts, +30 ms", (cases.commit_rate, 16, 5),
         *distant(PLAIN), metric="rate"),
    race("random-reads", "200 cold random reads of 4 KiB", (cases.random_reads, 200), PLAIN,
         RCLONE, S3FS),
    race("find", "find in 13,000 files, cold", (cases.walk, "find"), ENCRYPTED, RESTIC),
    race("ls-l", "ls -lR of 13,000 files, cold", (cases.walk, "ls", "-lR"), ENCRYPTED, RESTIC),
    race("verify", "verify --read-data, 1 GiB", (cases.verify,), ENCRYPTED, RESTIC),
    race("diff", "diff of 13,000 files", (cases.diff,), ENCRYPTED, RESTIC),
    race("copy", "copy of 1 GiB between repositories", (cases.copy_between_repositories,),
         ENCRYPTED, RESTIC),
]
# fmt: on

GROUPS = {
    "main": [*SAVING, *READING, *WRITING, *STARTING],
    "bytes": [*byte_rows()],
    "costs": [*COSTS, *delta_rows(), *compaction_rows()],
    "more": [*distant_rows(), *OTHER, *flink_rows(), *churn_rows()],
    "scale": [*scale_rows()],
}
