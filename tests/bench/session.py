"""One run of the benchmark: its servers, and the repositories that several cases share."""

import contextlib
import dataclasses
import itertools
import json
import os
import shutil
import tempfile
from pathlib import Path

import workloads
from contenders import Restic
from proxy import Proxy
from stores import STORES
from support import run, server


@dataclasses.dataclass(frozen=True)
class Setup:
    """A contender and how it is run. `delay` is added to every request, in seconds."""

    label: str
    contender: type
    store: str = "minio"
    encrypt: bool = False
    delay: float = 0
    save_options: tuple = ()
    mount_options: tuple = ()

    def but(self, **changes):
        return dataclasses.replace(self, **changes)

    def __str__(self):
        settings = [self.store, self.encrypt and "encrypted", self.delay and f"+{self.delay}s"]
        words = [*settings, *self.save_options, *self.mount_options]
        return " ".join([self.contender.__name__, *filter(None, words)])


@dataclasses.dataclass
class History:
    """A repository that holds `sources` under their own names, and what each save cost."""

    url: str
    sources: list
    samples: list


class Session(contextlib.ExitStack):
    def __init__(self, scale, seed):
        super().__init__()
        self.scale, self.seed = scale, seed
        # Beside the data, since /tmp may be in memory.
        scratch = tempfile.TemporaryDirectory(prefix="bench-", dir=os.environ["CKPTFS_DEPS"])
        self.scratch = Path(self.enter_context(scratch))
        self._stores, self._histories = {}, {}
        self._numbers = itertools.count(1)

    def series(self, workload, count=1, scale=1):
        return workloads.series(workload, count, scale * self.scale, self.seed)

    def store(self, kind):
        if kind not in self._stores:
            state = self.scratch / kind
            state.mkdir(exist_ok=True)
            os.environ["MINIO_PROMETHEUS_AUTH_TYPE"] = "public"
            local = {"CKPTFS_REPO": str(state)}
            variables = local if kind == "directory" else self.enter_context(server(kind, state))
            self._stores[kind] = STORES[kind](variables, self.scratch)
        return self._stores[kind]

    def new_url(self, setup):
        return self.store(setup.store).place(f"repo-{next(self._numbers)}")

    @contextlib.contextmanager
    def host(self, setup, url=None):
        """A contender with an empty cache, on the repository at `url` or on a new one."""
        store = self.store(setup.store)
        variables = store.variables
        with contextlib.ExitStack() as undo:
            if setup.delay:
                proxy = undo.enter_context(Proxy(variables["AWS_ENDPOINT_URL"], delay=setup.delay))
                variables = variables | {"AWS_ENDPOINT_URL": proxy.url}
            place = url or self.new_url(setup)
            contender = setup.contender(setup, store, place, variables, self.scratch)
            undo.callback(contender.close)
            if not url:
                undo.callback(store.remove, place)
                contender.init()
            yield contender

    def history(self, setup, workload, count=1):
        """Saves a series once, for all the cases that read it."""
        setup = setup.but(delay=0, mount_options=())
        key = f"{setup} {workload} {count}"
        if key not in self._histories:
            sources = self.series(workload, count)
            kept = setup.contender is Restic and setup.store == "directory"
            make = self._kept_history if kept else self._new_history
            self._histories[key] = make(setup, sources)
        return self._histories[key]

    def _new_history(self, setup, sources):
        url = self.new_url(setup)
        with self.host(setup, url) as contender:
            contender.init()
            samples = [timed_save(contender, source) for source in sources]
        return History(url, sources, samples)

    def _kept_history(self, setup, sources):
        """restic takes minutes over these, and no row uses those times: keep them with the data."""
        folder = sources[0].with_name(f"restic-{len(sources)}")
        record = folder / "samples.json"
        if not record.exists():
            history = self._new_history(setup, sources)
            shutil.rmtree(folder, ignore_errors=True)
            shutil.move(history.url, folder)
            record.write_text(json.dumps(history.samples))
        return History(str(folder), sources, json.loads(record.read_text()))


def timed_save(contender, source, name=None):
    preload(source)
    with contender.timed() as sample:
        contender.save(source, name or source.name)
    return sample


def preload(directory):
    """Brings files into the page cache, where a checkpoint just written would be."""
    with open(os.devnull, "w") as nowhere:
        run("find", directory, "-type", "f", "-exec", "cat", "{}", "+", stdout=nowhere)
