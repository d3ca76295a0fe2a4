"""Cases that make one thing very large. Each also times a small save into what it made."""

import os
import shutil
import statistics

from cases import add_up, timed_restore
from session import timed_save
from support import BUILD

CHUNKS_PER_PACK = 256
NOISE = "openssl enc -aes-128-ctr -K 0 -iv 0 -in /dev/zero 2>/dev/null | head -c"


def with_small_saves(contender, *samples):
    """Adds up the samples, with the median time to save 1 MiB of new data as `small`."""
    source = contender.host.fresh_path("small")
    source.mkdir()
    saves = []
    for number in range(9):
        (source / "state").write_bytes(os.urandom(2**20))
        saves.append(timed_save(contender, source, f"small-{number}"))
    return {
        "wall": sum(sample["wall"] for sample in samples),
        "memory": add_up([*samples, *saves])["memory"],
        "small": statistics.median(sample["wall"] for sample in saves),
    }


def empty(session, setup):
    with session.host(setup) as contender:
        return with_small_saves(contender)


def files(session, setup, per_directory, count):
    """Saves that many small files, and restores them on another host."""
    with session.host(setup) as writer, session.host(setup, writer.url) as reader:
        source = writer.host.fresh_path("files")
        for number in range(round(count * session.scale)):
            directory = source / str(number // per_directory)
            if number % per_directory == 0:
                directory.mkdir(parents=True)
            (directory / f"file-{number}").write_text(f"the content of file {number}\n")
        samples = timed_save(writer, source), timed_restore(reader, source)
        shutil.rmtree(source)
        return with_small_saves(writer, *samples)


def large_file(session, setup, size):
    """Saves a stream far larger than the cache, and reads it back."""
    noise = f"{NOISE} {round(size * session.scale)}"
    with session.host(setup) as contender:
        contender.host.env["CKPTFS_CACHE_SIZE"] = "1GiB"
        with contender.timed() as sample:
            contender.run("save", "--as", "noise", "job/large", "--", "sh", "-c", noise)
            compare = f'"$0" cat job/large/noise | cmp - <({noise})'
            contender.execute("bash", "-o", "pipefail", "-c", compare, contender.host.program)
        return with_small_saves(contender, sample)


def checkpoints(session, setup, count):
    """Seals that many checkpoints in one directory of a mount, and lists them."""
    names = [f"chk-{number}" for number in range(round(count * session.scale))]
    with session.host(setup.but(mount_options=("async",))) as contender:
        with contender.mounted() as path_of, contender.timed() as sample:
            for name in names:
                draft = path_of(f"{name}.tmp")
                draft.mkdir(parents=True)
                (draft / "state").write_bytes(os.urandom(4096))
                draft.rename(path_of(name))
            assert contender.names() == names
        return with_small_saves(contender, sample)


def index(session, setup, chunks):
    """Writes and indexes as many packs and chunks as a large repository has, but tiny ones."""
    packs = round(chunks * session.scale / CHUNKS_PER_PACK)
    with session.host(setup) as contender:
        with contender.timed() as sample:
            program = BUILD / "tests/bench/fill-index"
            contender.execute(program, contender.url, contender.host.cache, packs, CHUNKS_PER_PACK)
        return with_small_saves(contender, sample)
