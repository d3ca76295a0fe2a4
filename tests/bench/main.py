"""Benchmarks ckptfs beside its peers, checks every result, and prints the medians.

Results add up in the output directory from one run to the next, with a table and a chart of all
that are there. So rows can be measured again one by one, and peers need to run only once.
"""

import argparse
import datetime
import fnmatch
import json
import os
import platform
import re
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

import report
from contenders import Ckptfs
from rows import GROUPS
from session import Session
from support import BUILD, CKPTFS, run

ROWS = [row for group in GROUPS.values() for row in group]


def matching(pattern):
    rows = GROUPS.get(pattern) or [row for row in ROWS if fnmatch.fnmatch(row.name, pattern)]
    if not rows:
        raise argparse.ArgumentTypeError(f"no row matches {pattern!r}; see --list")
    return rows


def parse_options():
    parser = argparse.ArgumentParser("tests/bench/run.sh", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", type=matching, help="groups, names or patterns like 'save-*' (all)")
    add("--list", action="store_true", help="list the groups and their rows")
    add("--runs", type=int, default=3, help="runs of each case (3); 0 shows the saved results")
    add("--patience", type=float, default=15, help="seconds after which a peer is not rerun (15)")
    add("--only-ckptfs", action="store_true", help="compare with the peers' saved results")
    add("--only-peers", action="store_true", help="compare with the saved results of ckptfs")
    add("--scale", type=float, default=1, help="size of the data, for quick trials (1)")
    add("--seed", type=int, default=1, help="seed of the data (1)")
    add("--output", type=Path, help="for results.json, table.md and chart.svg (build/bench/...)")
    options = parser.parse_args()
    options.rows = [row for rows in options.rows for row in rows] or ROWS
    options.output = options.output or BUILD / "bench" / f"x{options.scale:g}-seed{options.seed}"
    return options


def describe_machine():
    versions = [(CKPTFS, "--version"), ("borg", "--version"), ("s3fs", "--version")]
    versions += [(program, "version") for program in ("restic", "rclone", "s5cmd")]
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "processor": processor[1] if processor else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "kernel": platform.release(),
        "versions": [run(*command).stdout.partition("\n")[0] for command in versions],
    }


class Runner:
    """Measures each case once per invocation, however many rows use it."""

    def __init__(self, session, options, results):
        self.session, self.options, self.results = session, options, results
        self.attempts, self.seconds = Counter(), Counter()
        self.failed = set()

    def measure(self, row):
        # In turn, so that a change in the machine's mood meets all alike.
        for attempt in range(min(self.options.runs, 1) if row.once else self.options.runs):
            for case in row.cases:
                if self.attempts[case.key] == attempt and self._is_wanted(case):
                    self._attempt(case)

    def _is_wanted(self, case):
        if case.key in self.failed:
            return False
        if case.setup.contender is Ckptfs:
            return not self.options.only_peers
        return not self.options.only_ckptfs and self.seconds[case.key] < self.options.patience

    def _attempt(self, case):
        if not self.attempts[case.key]:
            now = datetime.datetime.now().isoformat(timespec="seconds")
            self.results[case.key] = {"measured": now, "samples": []}
        self.attempts[case.key] += 1
        result, started = self.results[case.key], time.monotonic()
        try:
            result["samples"].append(dict(case.work(self.session, case.setup, *case.args)))
        except Exception as error:
            traceback.print_exc()
            self.failed.add(case.key)
            result.update(samples=[], error=f"failed: {error!r:.200}")
        self.seconds[case.key] += time.monotonic() - started


def write_outputs(directory, machine, results):
    outcomes = [report.Outcome(row, results) for row in ROWS if row.ours.key in results]
    summary = {
        outcome.row.name: {"ckptfs": outcome.ours, "gain": outcome.gain, "target": outcome.verdict}
        for outcome in outcomes
    }
    everything = {"machine": machine, "rows": summary, "cases": results}
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "results.json").write_text(json.dumps(everything, indent=1))
    (directory / "table.md").write_text(report.table(outcomes))
    (directory / "chart.svg").write_text(report.chart(outcomes))


def main():
    options = parse_options()
    if options.list:
        for group, rows in GROUPS.items():
            print(group, *(f"  {row.name:28}{row.title}" for row in rows), sep="\n")
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers are stopped
    saved = options.output / "results.json"
    results = json.loads(saved.read_text())["cases"] if saved.exists() else {}
    machine = describe_machine()
    with Session(options.scale, options.seed) as session:
        runner = Runner(session, options, results)
        for row in options.rows:
            runner.measure(row)
            print(report.details(report.Outcome(row, results)), flush=True)
            write_outputs(options.output, machine, results)
    print(report.table(report.Outcome(row, results) for row in options.rows))
    print(f"Written to {options.output}")
    return 1 if runner.failed else 0


if __name__ == "__main__":
    sys.exit(main())
