"""Runs StateJob.java on a real Flink cluster: one JobManager and one TaskManager, on loopback."""

import contextlib
import http.client
import json
import os
import select
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import TIMEOUT, arguments, deps, run, wait_until

VERSION = "2.2.0"
JOB_MANAGER = "org.apache.flink.container.entrypoint.StandaloneApplicationClusterEntryPoint"
TASK_MANAGER = "org.apache.flink.runtime.taskexecutor.TaskManagerRunner"
JOB = "0" * 31 + "1"
LOOPBACK = "127.0.0.1"

HEAP = {"state.backend.type": "hashmap"}
INCREMENTAL = {"state.backend.type": "rocksdb", "execution.checkpointing.incremental": "true"}

SETTINGS = {
    "execution.checkpointing.interval": "365 d",  # they are taken on request
    "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
    "execution.checkpointing.num-retained": 1,
    "execution.buffer-timeout.interval": "5 ms",
    "restart-strategy.type": "none",
    "web.refresh-interval": "10 ms",  # how long the REST API may serve old answers
    "cluster.registration.error-delay": "100 ms",
    "jobmanager.rpc.address": LOOPBACK,
    "jobmanager.bind-host": LOOPBACK,
    "rest.address": LOOPBACK,
    "rest.bind-address": LOOPBACK,
    "taskmanager.host": LOOPBACK,
    "taskmanager.bind-host": LOOPBACK,
    # What Flink's start scripts would work out.
    "taskmanager.cpu.cores": 1,
    "taskmanager.memory.task.heap.size": "2g",
    "taskmanager.memory.task.off-heap.size": "0m",
    "taskmanager.memory.managed.size": "256m",
    "taskmanager.memory.framework.heap.size": "128m",
    "taskmanager.memory.framework.off-heap.size": "128m",
    "taskmanager.memory.network.min": "16m",
    "taskmanager.memory.network.max": "16m",
    "taskmanager.memory.jvm-metaspace.size": "256m",
    "taskmanager.memory.jvm-overhead.min": "192m",
    "taskmanager.memory.jvm-overhead.max": "192m",
}
JAVA = [
    "java",
    "-XX:+UseSerialGC",
    "-Dlog4j2.level=WARN",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
    "--add-opens=java.base/java.util=ALL-UNNAMED",
]


def libraries():
    deps("deps_apt", "openjdk-17-jdk-headless")
    prefix = Path(deps("deps_conda", "flink", "--no-deps", f"apache-flink-libraries={VERSION}"))
    folder = next(prefix.rglob("flink-dist-*.jar")).parent
    return [*folder.glob("flink-dist-*.jar"), *folder.glob("log4j-*.jar")]


def free_port():
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


class Job:
    """A running job, for a `with` block, at whose end both processes get kill -9.

    `checkpoints` is a directory or URL. `wrappers` are commands through which the JobManager and
    the TaskManager run. The block starts once the state in `restore`, if any, has been loaded.
    """

    def __init__(self, checkpoints, settings=HEAP, restore=None, wrappers=((), ()), env=None):
        self.settings = SETTINGS | settings | {"execution.checkpointing.dir": as_url(checkpoints)}
        self.restore = ["--fromSavepoint", as_url(restore)] if restore else []
        self.wrappers = wrappers
        self.env = {"PATH": os.environ["PATH"]} | (env or {})
        self.processes = []

    def __enter__(self):
        with contextlib.ExitStack() as self._undo:
            self._start()
            self._undo = self._undo.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def _start(self):
        self.work = Path(self._undo.enter_context(tempfile.TemporaryDirectory(prefix="flink-")))
        self.log = self.work / "log"
        self.classpath = ":".join(map(str, [self.work, *libraries()]))
        source = Path(__file__).with_name("StateJob.java")
        run("javac", "-proc:none", "-cp", self.classpath, "-d", self.work, source)
        self.settings |= {"jobmanager.rpc.port": free_port(), "rest.port": free_port()}
        (self.work / "config.yaml").write_text(json.dumps(self.settings))

        listeners = [self._undo.enter_context(socket.create_server((LOOPBACK, 0))) for _ in "io"]
        ports = [listener.getsockname()[1] for listener in listeners]
        job = ("--job-classname", "StateJob", "--job-id", JOB, *self.restore, *ports)
        self._launch(self.wrappers[0], JOB_MANAGER, *job)
        self._launch(self.wrappers[1], TASK_MANAGER)
        self.requests, replies = map(self._accept, listeners)
        self.replies = self._undo.enter_context(replies.makefile())
        self._wait(lambda: self._task_times("RUNNING") > 0, "the job to run")

    def _launch(self, wrapper, main, *args):
        java = [*JAVA, f"-Djava.io.tmpdir={self.work}", "-cp", self.classpath]
        command = arguments([*wrapper, *java, main, "--configDir", self.work, *args])
        with self.log.open("a") as log:
            process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)
        self.processes.append(self._undo.enter_context(process))
        self._undo.callback(process.kill)

    def _wait(self, condition, what):
        def met():
            alive = all(process.poll() is None for process in self.processes)
            assert alive, f"Flink stopped: {self.log.read_text()[-6000:]}"
            return condition()

        return wait_until(met, what, TIMEOUT, interval=0.05)

    def _accept(self, listener):
        self._wait(lambda: select.select([listener], [], [], 0)[0], "the job to connect")
        connection = self._undo.enter_context(listener.accept()[0])
        connection.settimeout(TIMEOUT)
        return connection

    def _rest(self, path, body=None):
        connection = http.client.HTTPConnection(LOOPBACK, self.settings["rest.port"], TIMEOUT)
        with contextlib.closing(connection):
            method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, f"/jobs/{JOB}{path}", text)
            return json.load(connection.getresponse())

    def _task_times(self, state):
        """When the last task entered a state, in milliseconds; 0 if one has not."""
        vertices = self._rest("").get("vertices", [])
        tasks = [self._rest(f"/vertices/{v['id']}/subtasktimes")["subtasks"][0] for v in vertices]
        times = [task["timestamps"][state] for task in tasks]
        return max(times) if times and all(times) else 0

    def _operate(self, path, body):
        status = f"{path}/{self._rest(path, body)['request-id']}"
        outcome = self._wait(lambda: self._rest(status).get("operation"), path)
        assert not outcome.keys() & {"failure-cause", "failureCause"}, outcome
        return outcome

    def put(self, records):
        """Returns once the job has applied every (key, value)."""
        with self.requests.makefile("w") as lines:
            lines.writelines(f"{key} {value}\n" for key, value in records)
        self.get(["any"])

    def get(self, keys):
        """Maps each key to its value in the job's state, or to "" if it has none."""
        with ThreadPoolExecutor() as sender:
            sender.submit(self.requests.sendall, "".join(f"{key}\n" for key in keys).encode())
            return {key: self.replies.readline().rstrip("\n") for key in keys}

    def checkpoint(self):
        """Takes one, and returns its directory and Flink's own measure of the seconds it took."""
        number = self._operate("/checkpoints", {})["checkpointId"]

        def completed():
            details = self._rest(f"/checkpoints/details/{number}")
            return details.get("status") == "COMPLETED" and details

        details = self._wait(completed, "the checkpoint's details")
        return from_url(details["external_path"]), details["end_to_end_duration"] / 1000

    def savepoint(self, directory):
        body = {"target-directory": as_url(directory)}
        return from_url(self._operate("/savepoints", body)["location"])

    def restore_seconds(self):
        """Flink's own measure of the time that the tasks took to load their state."""
        return (self._task_times("RUNNING") - self._task_times("INITIALIZING")) / 1000


def as_url(place):
    return place.as_uri() if isinstance(place, Path) else place


def from_url(url):
    return Path(url.removeprefix("file:")) if url.startswith("file:") else url
