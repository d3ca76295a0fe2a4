"""The work that is measured. Each case does it once, checks the result and returns a sample."""

import contextlib
import os
import random
import shutil
import statistics
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import flink
import records
import throttle
import workloads
from contenders import Ckptfs, Cp
from session import preload, timed_save
from support import deps, run


def check_same(source, copy):
    run("diff", "--recursive", "--brief", "--no-dereference", f"{source}/", f"{copy}/")


def room_for_copies(source):
    """A read may fill the page cache three times: for a cache, a mount and the destination."""
    return 3 * sum(path.stat().st_size for path in source.iterdir())


def timed_restore(contender, source, name=None, memory=0):
    copy = contender.host.fresh_path("restored")
    with contender.timed(memory) as sample:
        contender.restore(name or source.name, copy)
    check_same(source, copy)
    shutil.rmtree(copy)
    return sample


def check_stored(session, writer, source, name=None):
    """Restores on a host with an empty cache, so that only the store can supply the data."""
    with session.host(writer.setup.but(delay=0), writer.url) as reader:
        timed_restore(reader, source, name)


def add_up(samples):
    names = samples[0].keys()
    return {n: (max if n == "memory" else sum)(sample[n] for sample in samples) for n in names}


@contextlib.contextmanager
def visit(session, setup, workload, count=1):
    """A host with an empty cache, on a repository that holds a series; and that series."""
    history = session.history(setup, workload, count)
    with session.host(setup, history.url) as contender:
        yield contender, history.sources


# Saving


def save(session, setup, workload, first=1, last=None):
    """Times checkpoints `first` to `last` of a series, after saving those before them."""
    sources = session.series(workload, last or first)
    with session.host(setup) as contender:
        samples = [timed_save(contender, source) for source in sources]
        check_stored(session, contender, sources[-1])
    return add_up(samples[first - 1 :])


def save_again(session, setup, workload, as_copy):
    """Saves the same files twice, or the same bytes in new files."""
    (source,) = session.series(workload)
    with session.host(setup) as contender:
        contender.save(source, "first")
        if as_copy:
            source = shutil.copytree(source, contender.host.home / "copy")
        sample = timed_save(contender, source, "second")
        check_stored(session, contender, source, "second")
    return sample


def bytes_sent(session, setup, workload, count):
    """What checkpoints 2 onwards sent to the store, and what the first did."""
    first, *rest = session.history(setup, workload, count).samples
    with visit(session, setup, workload, count) as (contender, sources):
        timed_restore(contender, sources[-1])
    return {"sent": add_up(rest)["sent"], "first_sent": first["sent"]}


# Reading


def restore_cold(session, setup, workload, number=1, count=None):
    with visit(session, setup, workload, count or number) as (contender, sources):
        source = sources[number - 1]
        return timed_restore(contender, source, memory=room_for_copies(source))


def restore_warm(session, setup):
    (source,) = session.series("random")
    with session.host(setup) as contender:
        timed_save(contender, source)
        return timed_restore(contender, source, memory=room_for_copies(source))


def restore_from_slow_disks(session, setup, count):
    with (
        visit(session, setup, "random") as (contender, (source,)),
        throttle.slow_disks(contender.host.home, count, 100 * 2**20) as (disks, limited),
    ):
        contender.host.env["CKPTFS_CACHE_DIR"] = ",".join(f"{disk}/cache" for disk in disks)
        timed_restore(contender, source)
        for disk in disks:
            throttle.drop_cached_pages(disk)
        contender.host.wrapper = limited
        sample = timed_restore(contender, source)
    assert sample["received"] < 2**20, "the data did not come from the cache"
    return sample


def timed_copy_out(contender, source):
    copy = contender.host.fresh_path("copy")
    with contender.mounted() as path_of, contender.timed(room_for_copies(source)) as sample:
        contender.execute("cp", "-r", f"{path_of(source.name)}/.", copy)
    check_same(source, copy)
    shutil.rmtree(copy)
    return sample


def copy_out(session, setup, workload, warm=False):
    """cp from a new mount. Warm means that an earlier mount has filled the cache on disk."""
    with visit(session, setup, workload) as (contender, (source,)):
        if warm:
            with contender.mounted() as path_of:
                check_same(source, path_of(source.name))
                time.sleep(1)  # for the caches that are written in the background
        return timed_copy_out(contender, source)


def random_reads(session, setup, count):
    def read(directory):
        rng = random.Random(session.seed)
        with open(directory / "random.bin", "rb", buffering=0) as file:
            pages = os.fstat(file.fileno()).st_size // 4096
            return [
                os.pread(file.fileno(), 4096, rng.randrange(pages) * 4096) for _ in range(count)
            ]

    with (
        visit(session, setup, "random") as (contender, (source,)),
        contender.mounted() as path_of,
        contender.timed() as sample,
    ):
        blocks = read(path_of(source.name))
    assert blocks == read(source)
    return sample


def walk(session, setup, *command):
    with (
        visit(session, setup, "small-files") as (contender, (source,)),
        contender.mounted() as path_of,
        contender.timed() as sample,
    ):
        listing = contender.execute(*command, cwd=path_of(source.name)).stdout
    assert listing.count(".jsonl") == len(list(source.rglob("*.jsonl")))
    return sample


# Writing into a mount


def write_into_mount(session, setup, sources, write):
    """Calls write(contender, source, new directory) for each source, and times the last."""
    with session.host(setup) as contender:
        with contender.mounted() as path_of:
            for source in sources:
                path_of(source.name).mkdir(parents=True)
                preload(source)
                with contender.timed() as sample:
                    write(contender, source, path_of(source.name))
        with session.host(setup.but(delay=0), contender.url) as reader, reader.mounted() as path_of:
            check_same(source, path_of(source.name))
    return sample


def copy_files(contender, source, destination):
    contender.execute("cp", "-r", f"{source}/.", destination)
    if "async" in contender.setup.mount_options:
        contender.execute("sync", destination)


def stream_files(contender, source, destination):
    for file in source.iterdir():
        contender.execute(
            "dd", f"if={file}", f"of={destination / file.name}", "bs=20K", "conv=fsync"
        )


def copy_in(session, setup):
    return write_into_mount(session, setup, session.series("random"), copy_files)


def copy_in_small(session, setup, count):
    sources = session.series("small-files", scale=count / workloads.SMALL_FILES)
    return write_into_mount(session, setup, sources, copy_files)


def stream_in(session, setup, number):
    """Writes Flink's state file as Flink does: 20 KiB at a time, then fsync."""
    with contextlib.ExitStack() as undo:
        folder = session.scratch / "state-files"
        undo.callback(shutil.rmtree, folder)
        without_metadata = shutil.ignore_patterns("_metadata")
        sources = [
            shutil.copytree(source, folder / source.name, ignore=without_metadata)
            for source in session.series("flink", number)
        ]
        return write_into_mount(session, setup, sources, stream_files)


def rotate_checkpoints(job, states):
    """Makes the calls of a Flink job that retains one checkpoint. Returns each one's seconds."""
    seconds = []
    for folder in ("shared", "taskowned"):
        (job / folder).mkdir(parents=True)
    for number, state in enumerate(states, 1):
        started = time.perf_counter()
        checkpoint = job / f"chk-{number}"
        checkpoint.mkdir()
        (checkpoint / "state").write_bytes(state)
        draft = checkpoint / f"._metadata.inprogress.{uuid.uuid4()}"
        draft.write_text(str(number))
        draft.rename(checkpoint / "_metadata")
        seconds.append(time.perf_counter() - started)
        if number > 1:
            shutil.rmtree(job / f"chk-{number - 1}")
    assert (checkpoint / "state").read_bytes() == state
    return seconds


@contextlib.contextmanager
def compaction_service(session, writer):
    with session.host(writer.setup, writer.url) as compactor:
        command = ("compact", "--quiet", "--service", "--interval", "1s", "--grace", "0s")
        with compactor.host.popen(*command) as process:
            try:
                yield
                assert process.poll() is None, "the compaction service stopped"
            finally:
                process.kill()


def checkpoint_latency(session, setup, count):
    sources = session.series("flink", count, scale=0.1)
    states = (max(map(Path.read_bytes, source.iterdir()), key=len) for source in sources)
    offline = "compaction=schedule" in setup.mount_options
    with (
        session.host(setup) as contender,
        compaction_service(session, contender) if offline else contextlib.nullcontext(),
        contender.mounted() as path_of,
        contender.timed() as sample,
    ):
        seconds = rotate_checkpoints(path_of(flink.JOB), states)
    p99 = statistics.quantiles(seconds, n=100, method="inclusive")[-1]
    return {**sample, "median": statistics.median(seconds), "p99": p99}


def churn(session, setup, commits):
    """What is left after a long life of checkpoint-and-delete, and how fast a new host starts."""
    rng = random.Random(session.seed)
    count = max(2, round(commits * session.scale / 5))  # each round makes at least five commits
    with session.host(setup) as contender:
        with contender.mounted() as path_of, contender.timed() as writing:
            rotate_checkpoints(path_of(flink.JOB), (rng.randbytes(4096) for _ in range(count)))
        contender.compact()
        left = contender.store.counters(contender.url)
        with session.host(setup, contender.url) as newcomer, newcomer.timed() as start:
            assert newcomer.names() == [f"chk-{count}"]
    return {
        **start,
        "memory": writing["memory"],
        "stored": left["sent"],
        "objects": left["objects"],
    }


def commit_rate(session, setup, writers, each):
    """Every mount makes directories, one after another, and each is a commit."""

    def work(number):
        for step in range(each):
            mounts[number](f"{number}-{step}").mkdir()

    with session.host(setup) as first, contextlib.ExitStack() as undo:
        hosts = [undo.enter_context(session.host(setup, first.url)) for _ in range(writers)]
        mounts = [undo.enter_context(host.mounted()) for host in hosts]
        mounts[0]("").mkdir()
        with first.timed() as sample, ThreadPoolExecutor(writers) as pool:
            list(pool.map(work, range(writers)))
        with first.mounted() as path_of:
            assert len(os.listdir(path_of(""))) == writers * each
    return {**sample, "cpu": 0, "rate": writers * each / sample["wall"]}


# Commands


def start_up(session, setup):
    with session.host(setup) as contender, contender.timed() as sample:
        assert contender.names() == []
    return sample


def ask(session, setup, question):
    with visit(session, setup, "flink", 8) as (contender, sources):
        names = [source.name for source in sources]
        contender.names()  # warms the local state
        with contender.timed() as sample:
            answer = getattr(contender, question)()
    assert sorted(answer) == names if question == "names" else answer == names[-1]
    return sample


def start_mount(session, setup):
    with visit(session, setup, "flink", 8) as (contender, sources), contextlib.ExitStack() as undo:
        contender.names()
        with contender.timed() as sample:
            path_of = undo.enter_context(contender.mounted())
            assert "_metadata" in os.listdir(path_of(sources[-1].name))
    return sample


def prune(session, setup, count):
    history = session.history(setup, "flink", count)
    url = session.new_url(setup)
    run("cp", "--archive", "--link", history.url, url)
    with session.host(setup, url) as contender:
        contender.forget_all_but_last()
        with contender.timed() as sample:
            contender.compact()
        check_stored(session, contender, history.sources[-1])
        stored = contender.store.counters(url)["sent"]
        contender.store.remove(url)
    return {name: sample[name] for name in ("wall", "cpu", "memory")} | {"stored": stored}


def save_last_alone(session, setup, count):
    with session.host(setup) as contender:
        sample = timed_save(contender, session.series("flink", count)[-1])
        return {**sample, "stored": contender.store.counters(contender.url)["sent"]}


def verify(session, setup):
    with visit(session, setup, "random") as (contender, _), contender.timed() as sample:
        contender.verify()
    return sample


def diff(session, setup):
    with visit(session, setup, "small-files", 2) as (contender, (old, new)):
        compare = contender.differ(old.name, new.name)
        with contender.timed() as sample:
            changes = compare()
    expected = run("diff", "--recursive", "--brief", "--new-file", old, new, check=False).stdout
    assert all(Path(line.split()[1]).name in changes for line in expected.splitlines())
    return sample


def copy_between_repositories(session, setup):
    with visit(session, setup, "random") as (contender, (source,)), session.host(setup) as target:
        with contender.timed() as sample:
            contender.copy(source.name, target)
        check_stored(session, target, source)
    return sample


# A real Flink job


@contextlib.contextmanager
def flink_storage(contender):
    """Yields the arguments of a flink.Job that checkpoints to the contender."""
    if isinstance(contender, Ckptfs | Cp):
        with contender.mounted() as path_of:
            yield {"checkpoints": path_of("flink")}
        return
    plugins = Path(os.environ["CKPTFS_DEPS"], "flink-plugins")
    if not list(plugins.glob("s3/*.jar")):
        deps("deps_apt", "maven")
        plugin = f"-Dartifact=org.apache.flink:flink-s3-fs-presto:{flink.VERSION}"
        run("mvn", "-q", "-B", "dependency:copy", plugin, f"-DoutputDirectory={plugins}/s3")
    env = contender.host.env | {"FLINK_PLUGINS_DIR": str(plugins)}
    settings = {
        "s3.endpoint": contender.endpoint,
        "s3.path.style.access": "true",
        "s3.access-key": env["AWS_ACCESS_KEY_ID"],
        "s3.secret-key": env["AWS_SECRET_ACCESS_KEY"],
    }
    yield {"checkpoints": contender.url, "settings": flink.HEAP | settings, "env": env}


def flink_job(session, setup):
    """Flink's own times for a first and a second checkpoint, and for a restore on the same host."""
    rounds = records.rounds(round(workloads.RECORDS * session.scale), session.seed)
    with session.host(setup) as contender:
        with flink_storage(contender) as storage, flink.Job(**storage) as job:
            job.put(next(rounds))
            _, first = job.checkpoint()
            changes = dict(next(rounds))
            job.put(changes.items())
            with contender.timed() as sample:
                checkpoint, second = job.checkpoint()
        with flink_storage(contender) as storage:
            again = f"{storage['checkpoints']}/{flink.JOB}/{Path(checkpoint).name}"
            with flink.Job(**storage, restore=again) as job:
                assert job.get(changes) == changes
                restore = job.restore_seconds()
    return {**sample, "wall": second, "first": first, "restore": restore}
