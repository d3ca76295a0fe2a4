"""Compaction frees space, keeps every kept checkpoint, and gets in nobody's way."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from history import (
    AT_ONCE,
    assert_restores,
    assert_sound,
    contents,
    last_commit,
    objects_of,
    publish,
    save,
    stored_bytes,
)
from support import TIMEOUT, wait_until
from test_deltas import Table
from trees import KIB, MIB, names_of, noise, packs_of

UNPLANNED = "--compaction=off"


def large(name):
    """Too large to ride in a commit."""
    return contents(name, MIB)


def litter(host, job="job", count=3):
    """Leaves packs that are partly dead, and returns the one checkpoint that still needs them."""
    for number in range(count):
        save(host, f"{job}/{number}", UNPLANNED, files=large(f"{job}/{number}"))
    host.run("forget", job, "--keep-last=1")
    return f"{job}/{count - 1}"


def plan_states(host):
    return [plan["state"] for plan in host.json("compact", "--list")]


@pytest.mark.sanitize
def test_space_waits_for_the_trash_and_then_for_the_grace(repo):
    kept = litter(repo)
    repo.run("compact", "--grace=0s")
    repo.run("undelete", "job/0")
    assert_restores(repo.other_host(), "job/0", large("job/0"))
    repo.run("forget", "job/0")

    before = packs_of(repo)
    first = repo.json("compact", "--keep-deleted=0s")
    assert (first["trash_expired"], first["objects_deleted"]) == (2, 0)
    assert first["bytes_in_grace"] > 2 * MIB and packs_of(repo) > before
    assert repo.json("list", "--deleted") == []

    size = stored_bytes(repo, "packs")
    second = repo.json("compact", "--grace=0s")
    assert second["bytes_deleted"] >= first["bytes_in_grace"]
    assert stored_bytes(repo, "packs") < size - 2 * MIB
    assert_sound(repo, [kept], large)
    assert repo.json("compact", *AT_ONCE)["bytes_written"] < 10 * KIB
    assert repo.json("compact", *AT_ONCE)["plans_executed"] == 0


def test_the_last_of_forty_costs_what_it_would_alone(repo, new_host):
    table = Table(30_000)
    for number in range(40):
        files = {"table": table.step(), "sst": noise(200 * KIB, number // 2)}
        save(repo, f"job/{number}", files=files)
    alone = new_host().init()
    save(alone, "job/39", files=files)

    repo.run("forget", "job", "--keep-last=1")
    time.sleep(2)  # younger commits are never trimmed
    repo.run("compact", *AT_ONCE)
    assert stored_bytes(repo) <= 1.15 * stored_bytes(alone)
    assert_sound(repo, ["job/39"], lambda name: files)


def test_a_dry_run_changes_nothing(repo):
    litter(repo)
    repo.run("compact", "--execute-only", "--keep-deleted=0s")
    before = objects_of(repo)
    foreseen = repo.json("compact", "--dry-run", *AT_ONCE)
    assert objects_of(repo) == before
    assert foreseen["bytes_retired"] == repo.json("compact", *AT_ONCE)["bytes_retired"] > 0


def test_a_dry_run_counts_what_would_leave_the_trash(repo):
    litter(repo)
    foreseen, done = repo.json("compact", "--dry-run", *AT_ONCE), repo.json("compact", *AT_ONCE)
    assert foreseen["trash_expired"] == done["trash_expired"] == 2
    assert foreseen["bytes_written"] == pytest.approx(done["bytes_written"], rel=0.1)
    assert foreseen["bytes_retired"] == pytest.approx(done["bytes_retired"], rel=0.1)


@pytest.mark.parametrize("order", ["fifo", "lifo"])
def test_one_host_schedules_and_another_executes(repo, order):
    kept = []
    for job in ("a", "b"):
        kept.append(litter(repo, job))
        before = packs_of(repo)
        assert repo.json("compact", "--schedule-only")["plans_scheduled"] == 1
        assert packs_of(repo) == before
    assert plan_states(repo) == ["pending", "pending"]

    report = repo.other_host().json("compact", "--execute-only", f"--order={order}", *AT_ONCE)
    assert (report["plans_scheduled"], report["plans_executed"]) == (0, 2)
    older, newer = repo.json("compact", "--list")
    assert older["state"] == newer["state"] == "finished"
    assert (older["finished_at"] < newer["finished_at"]) == (order == "fifo")
    assert repo.json("compact", "--execute-only")["plans_executed"] == 0
    assert_sound(repo, kept, large)


def test_a_plan_covers_what_has_had_its_time_in_the_trash(repo):
    kept = litter(repo)
    before = packs_of(repo)
    assert repo.json("compact", "--schedule-only", *AT_ONCE)["trash_expired"] == 2
    assert packs_of(repo) == before
    assert repo.json("compact", "--list")[0]["gain_bytes"] > 2 * MIB
    assert repo.json("compact", "--execute-only", "--grace=0s")["bytes_deleted"] > 2 * MIB
    assert_sound(repo, [kept], large)


@pytest.mark.parametrize("option", ["--tasks=1", "--tasks=16", "--max-memory=1"])
def test_limits_do_not_change_the_result(repo, option):
    kept = litter(repo)
    repo.other_host().run("compact", option, *AT_ONCE)
    assert stored_bytes(repo, "packs") < 3.3 * MIB
    assert_sound(repo, [kept], large)


def test_options_that_contradict_each_other(repo):
    assert "only one" in repo.refusal("compact", "--schedule-only", "--execute-only", status=2)
    assert "--service" in repo.refusal("compact", "--service", "--dry-run", status=2)
    assert "--interval" in repo.refusal("compact", "--service", "--interval=0s", status=2)


def leave_dead_data(host):
    litter(host, "old")
    host.run("forget", "old/2")
    host.run("compact", "--execute-only", "--keep-deleted=0s")


@pytest.mark.parametrize(
    "option, plans", [("--quiet", ["pending"]), ("--compact-every=50", []), (UNPLANNED, [])]
)
def test_saves_schedule_plans_and_leave_them_to_others(repo, option, plans):
    leave_dead_data(repo)
    for number in range(5):
        save(repo, f"job/{number}", option)
    assert plan_states(repo) == plans


@pytest.mark.parametrize("mode, state", [("online", "finished"), ("schedule", "pending")])
def test_a_mount_schedules_plans_and_may_execute_them(repo, mode, state):
    leave_dead_data(repo)
    with repo.mount(f"compaction={mode}") as mount:
        for number in range(5):
            publish(mount, f"job/{number}")
        wait_until(lambda: state in plan_states(repo), f"a {state} plan", interval=0.2)
    assert plan_states(repo)[0] == state
    assert_sound(repo, [f"job/{number}" for number in range(5)])


def test_caches_stay_warm(repo):
    kept = litter(repo)
    assert repo.other_host().json("compact", *AT_ONCE)["bytes_written"] > MIB
    assert repo.stats("restore", kept, repo.fresh_path("out"))["bytes_received"] < 100 * KIB


def test_small_packs_are_merged(repo):
    for number in range(6):
        save(repo, f"job/{number}", UNPLANNED, files={"own": noise(2 * MIB, number)})
    assert len(packs_of(repo)) >= 6
    repo.run("compact", *AT_ONCE)
    assert len(packs_of(repo)) <= 2


def test_a_reader_follows_chunks_that_move_under_it(repo):
    kept = litter(repo)
    with repo.other_host().mount("compaction=off") as mount:
        assert (mount.path / kept / "name").read_text() == kept
        repo.run("compact", *AT_ONCE)
        assert (mount.path / kept / "state/edited").read_bytes() == large(kept)["state/edited"]


def start_slow_compaction(host):
    """Returns once it has begun on a plan, and has seconds to go."""
    process = host.other_host().popen("compact", "--limit-download=1MiB", *AT_ONCE)
    wait_until(lambda: "pending" in plan_states(host), "a plan")
    return process


@pytest.mark.parametrize("ending", [signal.SIGCONT, signal.SIGKILL], ids=["resumed", "killed"])
def test_saves_go_on_beside_a_paused_compactor(repo, ending):
    kept = litter(repo)
    with start_slow_compaction(repo) as compactor:
        compactor.send_signal(signal.SIGSTOP)
        try:
            # These revive what it has found dead. A save that waited for it would never end.
            for name in ("job/0", "job/1", "job/3"):
                save(repo, name, files=large(name))
        finally:
            compactor.send_signal(ending)
        assert compactor.wait(TIMEOUT) == (0 if ending == signal.SIGCONT else -ending)
    assert_sound(repo, [kept, "job/0", "job/1", "job/3"], large)
    repo.run("compact", *AT_ONCE)
    assert set(plan_states(repo)) == {"finished"}
    assert_sound(repo, [kept, "job/0", "job/1", "job/3"], large)


def test_a_compactor_that_is_overtaken_does_no_harm(repo):
    kept = litter(repo)
    with start_slow_compaction(repo) as compactor:
        compactor.send_signal(signal.SIGSTOP)
        try:
            repo.run("compact", *AT_ONCE, "--keep-unfinished=0s")
        finally:
            compactor.send_signal(signal.SIGCONT)
    assert compactor.returncode == 0
    assert_sound(repo, [kept], large)


@pytest.mark.sanitize
def test_several_at_once(repo):
    kept = litter(repo)
    compactors = [host.popen("compact", *AT_ONCE) for host in (repo, repo, repo.other_host())]
    assert [compactor.wait(TIMEOUT) for compactor in compactors] == [0, 0, 0]
    repo.run("compact", *AT_ONCE, "--keep-unfinished=0s")
    assert stored_bytes(repo, "packs") < 3.3 * MIB
    assert_sound(repo, [kept], large)


def start_stream(host, name, data):
    """A save that has published part of its input, and waits for more."""
    commits = last_commit(host)
    process = host.popen("save", "--as=file", "-", name, stdin=subprocess.PIPE)
    process.stdin.write(data)
    process.stdin.flush()
    wait_until(lambda: last_commit(host) > commits, "a hold")
    return process


def test_a_hold_keeps_an_unfinished_save_until_it_expires(repo):
    with start_stream(repo, "job/1", os.urandom(100 * MIB)) as saving:
        saving.kill()
    repo.run("compact", *AT_ONCE)
    assert stored_bytes(repo, "packs") >= 16 * MIB
    assert repo.json("compact", *AT_ONCE, "--keep-unfinished=0s")["holds_expired"] == 1
    assert stored_bytes(repo, "packs") < 100 * KIB


def test_a_running_save_outlives_compaction(repo):
    data = os.urandom(100 * MIB)
    with start_stream(repo, "job/1", data) as saving:
        repo.other_host().run("compact", *AT_ONCE)
    assert saving.returncode == 0
    assert_sound(repo, ["job/1"], lambda name: {"file": data})


def test_orphans_go_in_their_time_and_strangers_never(repo):
    save(repo, "job/1", files=large("job/1"))
    pack = Path(max(packs_of(repo), key=os.path.getsize))
    orphan = pack.with_name(pack.name[:2] + "0" * 14 + pack.name[16:])
    foreign = pack.with_name(pack.name[:2] + "0" * 30)
    strangers = [foreign, pack.with_suffix(".bak")]
    strangers += [Path(repo.url, name) for name in ("README", "log/notes", "packs/.DS_Store")]
    for path in (orphan, *strangers):
        shutil.copy(pack, path)

    repo.run("compact", *AT_ONCE)
    assert orphan.exists()
    repo.run("compact", *AT_ONCE, "--keep-unfinished=0s")
    assert not orphan.exists() and all(path.exists() for path in strangers)
    assert_sound(repo, ["job/1"], large)


def test_a_host_that_slept_through_a_trim_catches_up(repo):
    sleeper = repo.other_host()
    save(sleeper, "job/0")
    with repo.mount() as mount:
        for number in range(600):
            (mount.path / f"directory-{number}").mkdir()
    assert objects_of(repo, "base"), "writers fold the log by themselves"

    def is_trimmed():
        repo.run("compact", *AT_ONCE)
        return len(objects_of(repo, "log")) < 5

    wait_until(is_trimmed, "the trim", interval=1)
    assert len(objects_of(repo, "base")) == 1
    save(sleeper, "job/1")
    assert_sound(repo, ["job/0", "job/1"])


def resident_bytes(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf(
        "SC_PAGESIZE"
    )


@pytest.mark.parametrize("commits", [800, pytest.param(20_000, marks=pytest.mark.long)])
def test_checkpointing_and_deleting_levels_off(repo, commits):
    samples, number = [], 0
    with repo.mount() as mount:
        publish(mount, "job/0", {"state": b""})
        for quarter in range(1, 5):
            while last_commit(repo) < commits * quarter // 4:
                for _ in range(10):
                    number += 1
                    publish(mount, f"job/{number}", {"state": noise(8 * KIB, number)})
                    shutil.rmtree(mount.path / f"job/{number - 1}")
            time.sleep(2)  # no commit that is younger gets trimmed
            repo.run("compact", *AT_ONCE)
            start = repo.other_host().stats("list")
            samples.append(
                {
                    "objects": len(objects_of(repo)),
                    "bytes": stored_bytes(repo),
                    "memory": resident_bytes(mount.process),
                    "requests to start": start["gets"] + start["lists"],
                    "bytes to start": start["bytes_received"],
                }
            )
    print(json.dumps(samples, indent=1))
    slack = {"objects": 10, "memory": 16 * MIB, "requests to start": 20}
    for measure, halfway in samples[1].items():
        assert samples[3][measure] <= 1.25 * halfway + slack.get(measure, 16 * KIB), measure
    assert names_of(repo) == [f"job/{number}"]
