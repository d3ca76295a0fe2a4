"""Series of checkpoints made by real programs, generated once and kept for later runs.

Each generator is given the directories to fill, in order, a scale (1 is full size) and a seed.
"""

import functools
import itertools
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

import numpy

import databases
import flink
import records
from support import run

RECORDS = 1_500_000
SMALL_FILES = 13_000
WEIGHT_ROWS, WEIGHT_COLUMNS = 44_000, 1024
MIB = 2**20


def flink_heap(destinations, scale, seed):
    with tempfile.TemporaryDirectory() as scratch, flink.Job(Path(scratch)) as job:
        for destination, batch in with_records(destinations, scale, seed):
            job.put(batch)
            shutil.copytree(job.checkpoint()[0], destination)


def database(kind, destinations, scale, seed):
    with kind() as running:
        for destination, batch in with_records(destinations, scale, seed):
            running.put(batch)
            running.checkpoint(destination)


def with_records(destinations, scale, seed):
    return zip(destinations, records.rounds(round(RECORDS * scale), seed), strict=False)


def weights(choose_rows, destinations, scale, seed):
    """A float32 matrix, of which each training step nudges the rows that are chosen."""
    rng = numpy.random.default_rng(seed)
    matrix = numpy.empty((0, WEIGHT_COLUMNS), numpy.float32)

    def noise(rows, deviation):
        return rng.standard_normal((rows, WEIGHT_COLUMNS), numpy.float32) * deviation

    steps = choose_rows(random.Random(seed), round(WEIGHT_ROWS * scale))
    for destination, rows in zip(destinations, steps, strict=False):
        matrix = numpy.vstack([matrix, noise(max(0, max(rows) + 1 - len(matrix)), 0.02)])
        matrix[rows] += noise(len(rows), 0.0001)
        destination.mkdir()
        numpy.save(destination / "weights.npy", matrix)


def every_row(_, count):
    return itertools.repeat(range(count))


def small_files(destinations, scale, seed):
    """Text files, a hundred to a directory, of 4 KiB at the median and 8 KiB on average."""
    rng = random.Random(seed)
    steps = records.touched(rng, round(SMALL_FILES * scale))
    for step, (destination, numbers) in enumerate(zip(destinations, steps, strict=False)):
        if step:
            run("cp", "-a", destinations[step - 1], destination)
        for number in numbers:
            path = destination / f"{number // 100:03}/{number:05}.jsonl"
            path.parent.mkdir(parents=True, exist_ok=True)
            lines = 1 + int(rng.lognormvariate(3.7, 1.2))
            path.write_text("".join(records.value(rng) + "\n" for _ in range(lines)))


def random_bytes(destinations, scale, seed):
    rng = numpy.random.default_rng(seed)
    for destination in destinations:
        destination.mkdir()
        with open(destination / "random.bin", "wb") as file:
            file.writelines(rng.bytes(MIB) for _ in range(round(1024 * scale)))


GENERATORS = {
    "flink": flink_heap,
    "sqlite": functools.partial(database, databases.SQLite),
    "redis": functools.partial(database, databases.Redis),
    "postgres": functools.partial(database, databases.Postgres),
    "rocksdb": functools.partial(database, databases.RocksDB),
    "weights-all": functools.partial(weights, every_row),
    "weights-rows": functools.partial(weights, records.touched),
    "small-files": small_files,
    "random": random_bytes,
}


def series(name, count=1, scale=1, seed=1):
    """The directories of a workload's first `count` checkpoints. Do not change them."""
    folder = Path(os.environ["CKPTFS_DEPS"], "workloads", f"{name}-x{scale:g}-seed{seed}")
    names = [f"chk-{number}" for number in range(1, count + 1)]
    if not (folder / names[-1]).exists():
        print(f"Generating {count} of {folder}", file=sys.stderr)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            GENERATORS[name]([draft / name for name in names], scale, seed)
            shutil.rmtree(folder, ignore_errors=True)
            draft.rename(folder)
    return [folder / name for name in names]
