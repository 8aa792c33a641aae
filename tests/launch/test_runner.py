"""The runner as Snakemake calls it, with real processes on this machine."""

import hashlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from launch_support import (
    RUNNER,
    alive,
    hook,
    job_command,
    make_job,
    output_of,
    pids_in,
    python,
    record_of,
    role,
    run,
    sh,
    wait_for,
)
from traingate.launch.attempts import set_aside
from traingate.launch.ports import Ports

# A rank, its child, and an orphan in a session of its own that ignores SIGTERM.
FAMILY = """
    (setsid sh -c 'trap "" TERM; echo $$ >> pids; exec sleep 300' &)
    sleep 300 & echo $! $$ >> pids
    until [ $(wc -w < pids) -ge 3 ]; do sleep 0.02; done
"""


def test_each_rank_has_its_variables_and_one_log_for_both_streams(case):
    script = "echo $RANK $LOCAL_RANK $WORLD_SIZE $MASTER_ADDR $OMP_NUM_THREADS $MKL_NUM_THREADS; pwd >&2"
    job = make_job(case, sh(script), ranks=2, nodes=2, cpus_per_rank=3, env={"MKL_NUM_THREADS": "5"})
    record = run(job, env={"OMP_NUM_THREADS": "8", "RANK": "7"})
    assert output_of(job) == [f"{rank} {rank} 2 127.0.0.1 3 5\n{case}/work" for rank in (0, 1)]
    assert (record["status"], record["attempt"], record["commit"]) == ("ok", 1, "abc123")
    assert sorted(os.listdir(case)) == ["logs", "record.json", "work"]


def test_only_our_names_expand_in_a_command_and_any_in_env(case):
    words = ["${TRAINGATE_RANK}", "${HOME}", "$RANK", "a b;'c'", "*", "${TRAINGATE_NOTHING}"]
    env = {"A": "${RANK}:${OLD}", "B": "$${RANK} $RANK", "OLD": None}
    job = make_job(case, [*sh('printf "%s|" "$@" "$A" "$B" "${OLD-gone}"'), "sh", *words], env=env)
    run(job, env={"OLD": "old"})
    assert output_of(job)[0].split("|")[:-1] == ["0", *words[1:], "0:old", "${RANK} $RANK", "gone"]


def test_inherit_narrows_the_environment_and_no_value_is_stored(case):
    job = make_job(case, sh('echo "$KEEP_ME,$SECRET,$RANK"'), inherit=["KEEP_*"])
    run(job, env={"KEEP_ME": "kept", "SECRET": "hunter2"})
    assert output_of(job) == ["kept,,0"]
    assert "hunter2" not in (case / "record.json").read_text()


def test_ranks_get_the_usual_signal_handling(case):
    job = make_job(case, sh("yes | head -1"))
    run(job)
    assert output_of(job) == ["y"]


@pytest.mark.parametrize(
    ("death", "reason"),
    [
        ("exit 3", "rank 1 exited with status 3"),
        ("kill -SEGV $$", "rank 1 was killed by signal 11 (SIGSEGV)"),
    ],
)
def test_a_crash_names_its_rank_and_ends_the_others(case, death, reason):
    record = run(make_job(case, sh(f"[ $RANK = 1 ] && {death}; sleep 300"), ranks=2))
    assert (record["status"], record["reason"]) == ("crashed", reason)
    assert record["failed_log"] == "logs/main.rank1.log"


def test_a_trainer_cannot_print_its_way_to_another_status(case):
    lines = "srun: error: Node failure on n1\nslurmstepd: error: CANCELLED DUE TO TIME LIMIT\nNo space left"
    for launcher in ("local", {"kind": "prefix", "program": ["env"]}):
        job = make_job(case, [*sh('echo "$0"; exit 1'), lines], launcher=launcher, fingerprint=str(launcher))
        assert run(job)["status"] == "crashed"


def test_a_sigkill_while_the_kernel_counts_a_kill_is_out_of_memory(case):
    """The kernel's counter is a stand-in: a test must not exhaust the machine's memory."""
    _, path = job_command(case.parent / "job.json", make_job(case, sh("kill -KILL $$")))[-2:]
    script = """if True:
        import itertools, sys
        from traingate.launch import runner, system
        system.out_of_memory_kills = itertools.count().__next__
        runner.main(sys.argv[1])
    """
    subprocess.run([sys.executable, "-c", script, path], check=True)
    record = record_of({"folder": case})
    assert record["status"] == "crashed"
    assert record["reason"] == "rank 0 ran out of memory and was killed by signal 9 (SIGKILL)"


def test_a_rank_may_end_early(case):
    job = make_job(case, sh("[ $RANK = 0 ] || sleep 0.5; echo done"), ranks=2)
    assert run(job)["status"] == "ok"
    assert output_of(job) == ["done", "done"]


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"command": ["no-such-trainer"]}, "rank 0 could not start: no-such-trainer: command not found"),
        ({"command": ["/etc/passwd"]}, "rank 0 could not start: /etc/passwd: Permission denied"),
        ({"cwd": "/no/such"}, "cwd /no/such is not a folder"),
        ({"needs": {"digits": "/no/such"}}, "the preparation of digits failed; see /no/such.log"),
        ({"conda": "/no/such"}, "there is no conda environment at /no/such"),
        ({"before": [hook(["false"])]}, "before hook 1: false exited with status 1"),
        ({"after": [hook(["true"]), hook(["false"])]}, "after hook 2: false exited with status 1"),
        ({"launcher": "poprun", "env": {"PATH": "/no"}}, "poprun could not start: poprun: command not found"),
    ],
)
def test_what_cannot_run_is_a_crash_with_its_reason(case, keys, reason):
    record = run(make_job(case, **{"command": ["true"], **keys}))
    assert (record["status"], record["reason"]) == ("crashed", reason)


def test_a_timeout_stands_even_if_the_rank_then_exits_with_0(case):
    record = run(make_job(case, sh("trap 'exit 0' TERM; sleep 300 & wait"), timeout=0.3))
    assert (record["status"], record["reason"]) == ("timeout", "timed out after 0.3 s; still running: rank 0")


def test_silence_ends_a_case_and_output_from_any_rank_prevents_it(case, tmp_path):
    record = run(make_job(case, ["sleep", "300"], silence=0.3))
    assert (record["status"], record["reason"]) == ("timeout", "silent for 0.3 s; still running: rank 0")
    talk = sh("[ $RANK = 0 ] && exec sleep 3; for i in $(seq 30); do echo .; sleep 0.1; done")
    assert run(make_job(tmp_path / "talks", talk, ranks=2, silence=2))["status"] == "ok"


def test_stages_share_the_folder_and_stop_at_the_first_failure(case):
    stages = [
        {"name": "save", "command": sh("echo 7 > weights")},
        {"name": "load", "command": ["cat", "weights"], "ranks": 2},
        {"name": "hang", "command": ["sleep", "300"], "timeout": 0.2},
        {"name": "never", "command": ["true"]},
    ]
    job = make_job(case, stages=stages, after=[hook(["false"]), hook(["touch", "tidied"])])
    record = run(job)
    assert [stage["name"] for stage in record["stages"]] == ["save", "load", "hang"]
    assert output_of(job, 1) == ["7", "7"]
    assert record["status"] == "timeout"
    assert record["reason"].startswith("stage hang: timed out after 0.2 s")
    assert (case / "work" / "tidied").exists()


def test_after_hooks_run_when_the_time_is_used_up(case):
    run(make_job(case, ["sleep", "300"], timeout=0.2, after=[hook(sh("sleep 0.1; touch tidied"))]))
    assert (case / "work" / "tidied").exists()


def test_a_before_hooks_daemon_lives_as_long_as_the_case(case):
    probe = sh("kill -0 $(cat pids)")
    stages = [{"name": "one"}, {"name": "two"}]
    job = make_job(case, probe, stages, before=[hook(sh("sleep 300 & echo $! > pids"))], after=[hook(probe)])
    assert run(job)["status"] == "ok"
    assert not alive(pids_in(job, 1))


def test_grandchildren_end_with_a_case_that_passed(case):
    job = make_job(case, sh(FAMILY))
    assert run(job)["status"] == "ok"
    assert not alive(pids_in(job, 3))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_ends_the_tree_and_the_job(tmp_path, number):
    script = FAMILY if number == signal.SIGKILL else FAMILY.replace('trap "" TERM;', "")
    job, later = make_job(tmp_path / "a", sh(script + "wait")), make_job(tmp_path / "b", ["true"])
    runner = subprocess.Popen(job_command(tmp_path / "job.json", job, later), start_new_session=True)
    pids = pids_in(job, 3)
    assert record_of(job)["status"] == "running"
    os.killpg(runner.pid, number)
    assert runner.wait(60) in (128 + number, -signal.SIGKILL)
    wait_for(lambda: record_of(job)["status"] == "lost")
    assert number.name in record_of(job)["reason"]
    assert not alive(pids)
    assert not (tmp_path / "b").exists()


def test_an_attempt_killed_unseen_is_tried_again_and_at_last_only_recorded(case):
    job = make_job(case, sh("sleep 300 & echo $! $$ > pids; kill -KILL $PPID; wait"))
    for attempt in (1, 2):
        record = run(job, status=137)
        assert (record["status"], record["attempt"]) == ("running", attempt)
        assert not alive(pids_in(job, 2))
    record = run(job)
    assert (record["status"], record["attempt"]) == ("lost", 2)
    assert record["earlier"] == [f"lost: {record['reason']}"]

    job["stages"][0]["command"] = ["ls"]
    subprocess.run(job_command(case.parent / "resumed.json", job), check=True)
    assert (record_of(job)["status"], record_of(job)["attempt"], output_of(job)) == ("ok", 3, [""])
    assert (case / "attempts" / "2" / "work" / "pids").exists()


def test_a_runner_that_was_given_up_leaves_the_next_attempt_alone(case, tmp_path):
    waits = sh("echo $$ > pids; until [ -e ../../../../go ]; do sleep 0.02; done")  # Its folder will move.
    old, packed = make_job(case, waits, after=[hook(["touch", "late"])]), make_job(tmp_path / "b", ["true"])
    runner = subprocess.Popen(job_command(tmp_path / "old.json", old, packed))
    pids_in(old, 1)
    record = run(make_job(case, ["false"]))
    (tmp_path / "go").touch()
    runner.wait(60)
    assert record_of(old) == record
    assert not (case / "work" / "late").exists()
    assert not (tmp_path / "b").exists()


def test_only_a_changed_or_set_aside_case_runs_again(case):
    job = make_job(case, sh("echo x >> ../runs; exit 1"))
    assert run(job) == run(job)
    assert run({**job, "fingerprint": "second"})["earlier"] == ["crashed: rank 0 exited with status 1"]
    set_aside(case)
    set_aside(case)
    assert run(job)["attempt"] == 3
    (case / "record.json").write_text('{"format": 1, "finger')
    assert run(job)["attempt"] == 4
    assert (case / "runs").read_text().count("x") == 4


@pytest.mark.parametrize("launcher", ["local", {"kind": "prefix", "program": ["env"]}])
def test_packed_cases_keep_their_own_status_and_peak_memory(tmp_path, launcher):
    commands = [python("b'x' * 200_000_000"), ["false"], python("b'x' * 50_000_000"), ["true"]]
    jobs = [make_job(tmp_path / str(n), command, launcher=launcher) for n, command in enumerate(commands)]
    subprocess.run(job_command(tmp_path / "job.json", *jobs), check=True)
    assert [record_of(job)["status"] for job in jobs] == ["ok", "crashed", "ok", "ok"]
    large, _, small, tiny = (record_of(job)["stages"][0]["peak_memory_mb"] for job in jobs)
    assert 190 < large < 220
    assert 47 < small < 77
    assert tiny is None


def test_a_program_may_be_touched_but_not_changed(tmp_path):
    script = tmp_path / "train.sh"
    script.write_text("true")
    planned = {"sha256": hashlib.sha256(b"true").hexdigest(), "size": 4, "mtime_ns": 1}
    keys = {"programs": {str(script): planned}}
    assert run(make_job(tmp_path / "touched", ["true"], **keys))["status"] == "ok"
    for name, command in [("meanwhile", [*sh('echo x > "$0"'), str(script)]), ("before", ["true"])]:
        record = run(make_job(tmp_path / name, command, **keys))
        assert record["status"] == "crashed"
        assert record["reason"] == f"{script} has changed since the build was planned"


def on_a_small_disk(tmp_path, job, calls=1):
    """The runner's status and the record, after each call."""
    private = ["unshare", "--mount", "--map-root-user"]
    (tmp_path / "disk").mkdir()
    mount = f"mount -t tmpfs -o size=256k none '{tmp_path}/disk'"
    if subprocess.run(["env", *private, *sh(mount)], capture_output=True).returncode:
        pytest.skip("cannot mount a small private disk")
    script = (
        f'{mount}; for i in $(seq {calls}); do "$@"; echo $?; cat "$0"/record.json; rm -r "$0"/logs; done'
    )
    command = [*private, *sh(script), job["folder"], *job_command(tmp_path / "job.json", job)]
    return list(map(json.loads, subprocess.check_output(command, text=True).splitlines()))


def test_a_full_disk_is_lost_even_after_status_0_and_is_retried_once(tmp_path):
    job = make_job(tmp_path / "disk/case", sh("head -c 1M /dev/zero; true"))
    first, record, second, _ = on_a_small_disk(tmp_path, job, calls=2)
    assert (first, second, record["status"]) == (75, 0, "lost")
    assert record["reason"].endswith("is full")


@pytest.mark.parametrize(
    ("launcher", "meanwhile"),
    [
        ("local", "echo loss=nan; sleep 0.1"),
        ({"kind": "prefix", "program": ["env"]}, "echo loss=nan; sleep 0.1"),
        ("local", "echo loss=nan 2>&- >own.csv; sleep 5"),
    ],
)
def test_a_disk_that_was_full_for_a_while_leaves_no_whole_log(tmp_path, launcher, meanwhile):
    script = f"trap 'rm filler' EXIT TERM; cat /dev/zero >filler 2>&-; {meanwhile}"
    job = make_job(tmp_path / "disk/case", sh(script), launcher=launcher)
    _, record = on_a_small_disk(tmp_path, job)
    assert record["status"] == "lost"
    assert re.search("rank0.log is cut short: No space left|is full", record["reason"])


def test_all_output_reaches_the_log(case):
    job = make_job(case, ["seq", "300000"], ranks=2)
    run(job)
    assert output_of(job) == ["\n".join(map(str, range(1, 300001)))] * 2


def test_roles_know_one_another_and_servers_are_stopped(case):
    say = "echo ${RANK-none} $WORLD_SIZE $TRAINGATE_ROLE $ID ${TRAINGATE_ENDPOINT} $TRAINGATE_ENDPOINTS_PS"
    roles = {
        "ps": role(sh(f"{say}; echo $$ >> pids; exec sleep 300"), 2, server=True),
        "trainer": role(sh(f"{say}; until [ $(cat pids 2>/dev/null | wc -l) = 2 ]; do sleep 0.02; done"), 2),
    }
    job = make_job(case, roles=roles, env={"ID": "${TRAINGATE_ROLE_ID}"})
    record = run(job)
    assert record["status"] == "ok"
    logs = record["stages"][0]["logs"]
    assert [(log["rank"], log["server"]) for log in logs] == [(0, False), (1, False), *[(None, True)] * 2]
    said = [Path(case, log["path"]).read_text().split() for log in logs]
    assert [" ".join(words[:4]) for words in said] == [
        "0 2 trainer 0",
        "1 2 trainer 1",
        "none 2 ps 0",
        "none 2 ps 1",
    ]
    assert len({words[4] for words in said}) == 4
    assert {words[5] for words in said} == {f"{said[2][4]},{said[3][4]}"}
    assert not alive(pids_in(job, 2))


def test_a_server_that_dies_is_a_crash(case):
    record = run(make_job(case, roles={"ps": role(["false"], server=True), "t": role(["sleep", "300"])}))
    assert (record["status"], record["reason"]) == ("crashed", "server ps 0 exited with status 1")


def test_tf_config(case):
    job = make_job(case, ["printenv", "TF_CONFIG"], ranks=2, launcher="tf_config")
    run(job)
    first, second = map(json.loads, output_of(job))
    assert [first["task"], second["task"]] == [{"type": "worker", "index": index} for index in (0, 1)]
    assert first["cluster"] == second["cluster"]
    assert len(set(first["cluster"]["worker"])) == 2


def test_none_runs_once(case):
    job = make_job(case, sh("echo ${RANK-none} $WORLD_SIZE"), ranks=4, launcher="none")
    run(job)
    assert output_of(job) == ["none 4"]


@pytest.mark.parametrize(
    ("starts", "reason"),
    [
        ("0 1", ""),
        ("0", "sh never started rank 1"),
        ("0 0 1", "sh started rank 0 2 times"),
        ("0 1 2", "sh exited with status 2"),
    ],
)
def test_a_launcher_must_start_every_rank_once(case, starts, reason):
    program = [*sh(f'for rank in {starts}; do PMI_RANK=$rank "$@" || exit; done'), "sh"]
    job = make_job(case, ["true"], ranks=2, launcher={"kind": "prefix", "program": program})
    record = run(job, env={"RANK": "0"})
    assert (record["status"], record["reason"]) == ("crashed" if reason else "ok", reason)


@pytest.mark.parametrize(("on_this_node", "address"), [(2, "127.0.0.1"), (1, os.uname().nodename)])
def test_ranks_that_mpi_spreads_by_itself_get_a_real_address(case, on_this_node, address):
    starts = 'for rank in 0 1; do OMPI_COMM_WORLD_RANK=$rank "$@" & done; wait'
    launcher = {"kind": "prefix", "program": [*sh(starts), "sh"]}
    job = make_job(case, sh("echo $MASTER_ADDR"), ranks=2, launcher=launcher)
    run(job, env={"OMPI_COMM_WORLD_LOCAL_SIZE": str(on_this_node)})
    assert output_of(job) == [address] * 2


def test_a_launcher_cannot_hide_a_crash(case):
    launcher = {"kind": "prefix", "program": [*sh('"$@"; true'), "sh"]}
    assert run(make_job(case, sh("exit 4"), launcher=launcher))["reason"] == "rank 0 exited with status 4"


def test_a_claimed_port_is_not_given_out_again():
    one, other = Ports(), Ports()
    taken = [ports.take() for ports in (one, other) for _ in range(400)]
    one.release()
    other.release()
    assert len(set(taken)) == 800


def test_an_unreadable_job_file_is_said_in_one_line(tmp_path):
    done = subprocess.run([*RUNNER, tmp_path / "absent.json"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_a_local_case_imports_nothing_slow(case):
    command = job_command(case.parent / "job.json", make_job(case, ["true"]))
    trace = subprocess.run([sys.executable, "-X", "importtime", *command[1:]], capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in trace.stderr.splitlines()}
    assert "traingate.launch.launcher" in imported
    assert not imported & {"typing", "pathlib", "dataclasses", "subprocess", "socket", "hashlib"}
