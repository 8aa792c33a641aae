"""A private start reads the user's files, and changes none of them."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from launch_support import (
    alive,
    conducted,
    explained,
    job_command,
    output_of,
    python,
    record_of,
    run,
    sh,
    snapshot,
    wait_for,
)

RANDOM_CHANGES = Path(__file__).with_name("random_changes.py")


@pytest.fixture
def home(tmp_path):
    """The user's files. They are as they were when the test ends."""
    folder = tmp_path / "home"
    (folder / "out/old").mkdir(parents=True)
    for name in ("out/last.pt", "out/old/step9.pt", "notes"):
        (folder / name).write_text(f"{name}\n")
    (folder / "latest").symlink_to("out/last.pt")
    before = snapshot(folder)
    yield folder
    assert snapshot(folder) == before


def once(case, home, command, env=None, **keys):
    job = conducted(case, command, 'start("main")', **{"ranks": 1, "cwd": str(home), **keys})
    assert run(job, env)["status"] == "ok", explained(job)
    return output_of(job)[0]


@pytest.mark.parametrize("seed", range(4))
def test_random_changes_look_as_they_do_on_a_real_disk(case, tmp_path, seed):
    real, private = tmp_path / "a/real", tmp_path / "b/real"
    for folder in (real, private):
        folder.mkdir(parents=True)
        subprocess.run([sys.executable, "-S", RANDOM_CHANGES, "--fill"], cwd=folder, check=True)
    before, command = snapshot(private), [sys.executable, "-S", str(RANDOM_CHANGES), str(seed)]
    right = subprocess.check_output(command, cwd=real, text=True).splitlines()
    for seen, expected in zip(once(case, private, command).splitlines(), right, strict=True):
        assert seen == expected
    assert snapshot(private) == before != snapshot(real)


def test_programs_write_and_read_back(case, home):
    script = f"""set -e
        echo more >> latest; sed -i s/out/in/ out/old/step9.pt; chmod 0 notes; touch -d 2001-01-01 notes out
        cp -a out copy; tar cf a.tar copy; rm -r out copy; tar xf a.tar; cat copy/last.pt {home}/copy/old/*
        mkdir -p new/bin; cp /bin/sh new/bin/sh; printf '#!{home}/new/bin/sh\\necho $0' > new/go
        chmod +x new/go; cd new; /bin/pwd; {home}/new/go; ls ..; echo log >> /dev/stdout"""
    listing = ["a.tar", "copy", "latest", "new", "notes"]
    files = ["out/last.pt", "more", "in/old/step9.pt"]
    assert once(case, home, sh(script)).split() == [*files, f"{home}/new", f"{home}/new/go", *listing, "log"]
    assert not (case / "work/.files").exists()


def test_native_code_threads_sockets_and_shared_memory(case, home):
    script = """if True:
        import ctypes, mmap, multiprocessing.shared_memory as memory, os, socket, sqlite3, threading
        thread = threading.Thread(target=ctypes.CDLL(None).truncate, args=(b"notes", 2))
        thread.start(); thread.join()
        with open("out/last.pt", "r+b") as file: mmap.mmap(file.fileno(), 0)[:3] = b"new"
        old = os.open("out/old/step9.pt", os.O_RDONLY)
        os.fchmod(old, 0); os.utime(old, (0, 0)); open(f"/proc/self/fd/{old}", "w").close()
        with sqlite3.connect("out/runs.db") as db: db.execute("create table runs(name)")
        os.chdir("out"); server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
        server.bind("s"); server.listen(); client.connect("s"); os.chdir("..")
        open(f"/dev/shm/left-{os.getpid()}", "w").close()
        first = memory.SharedMemory(create=True, size=1); first.buf[0] = 7
        second = memory.SharedMemory(first.name)
        print(open("notes").read(), open("latest").read(3), second.buf[0], os.getpid())
        first.unlink()
    """
    *said, process = once(case, home, python(script)).split()
    assert said == ["no", "new", "7"] and not os.path.exists(f"/dev/shm/left-{process}")


def test_ranks_share_a_view_and_starts_do_not(case, home):
    script = """echo $1 >> notes; touch out/$1.$RANK; rm -f out/last.pt
        until [ -e out/$1.0 -a -e out/$1.1 ]; do sleep 0.01; done; echo $(cat notes) $(ls out)"""
    conductor = f"""
        from traingate.launch.private.case_files import view_after
        for name, after in (("main", None), ("b", None), ("c", "main")):
            start(name, after=after)
        view = view_after(job["folder"], "b")
        say(open(view.place(view.find("{home}/notes"))).read())
    """
    job = conducted(case, [*sh(script), "sh", "{stage}"], conductor, cwd=str(home))
    job["conductor"].remove("-S")
    record = run(job)
    assert [set(output_of(job, number)) for number in range(3)] == [
        {"notes main main main.0 main.1 old"},
        {"notes b b b.0 b.1 old"},
        {"notes main main c c c.0 c.1 main.0 main.1 old"},
    ], explained(job)
    assert record["said"] == ["notes\nb\nb\n"]
    assert "--private" not in json.dumps(record)


def test_a_trainer_may_empty_the_folder_that_holds_the_results(tmp_path):
    job = conducted(
        tmp_path / "results/case", sh("cp -r results copy && rm -r results && ls"), 'start("main")', 1
    )
    job["stages"][0]["cwd"] = str(tmp_path)
    (tmp_path / "results").mkdir()
    assert (run(job)["status"], output_of(job)) == ("ok", ["copy"]), explained(job)


@pytest.mark.parametrize("victim", ["tracer", "runner"])
def test_nothing_is_written_after_a_kill(case, home, victim):
    script = f"rm -r out; echo $PPID $$ > '{case}/logs/pids'; while :; do echo x > notes; sleep 0.01; done"
    job = conducted(case, sh(script), 'start("main")', 1, cwd=str(home))
    with subprocess.Popen(job_command(case.with_suffix(".json"), job)) as runner:
        pids = wait_for(lambda: (path := case / "logs/pids").exists() and path.read_text().split())
        os.kill(int(pids[0]) if victim == "tracer" else runner.pid, signal.SIGKILL)
    wait_for(lambda: not alive(pids) and not (case / "work/.files").exists())
    assert record_of(job)["status"] != "ok"


def test_caches_gain_files_and_the_case_keeps_its_own(case, home, tmp_path):
    hub = tmp_path / "cache/huggingface/hub"
    hub.mkdir(parents=True)
    (hub / "refs").write_text("old")
    script = f"echo a > '{case}/work/m.csv'; cd {hub}; echo new | tee refs model a.lock ../../checkpoint"
    once(case, home, sh(script), {"XDG_CACHE_HOME": str(tmp_path / "cache")})
    found = {path.name: path.read_text() for path in (tmp_path / "cache").rglob("*") if path.is_file()}
    assert found == {"refs": "old", "model": "new\n"} and (case / "work/m.csv").exists()


def test_in_place_writes(case, tmp_path):
    once(case, tmp_path, sh("echo > new"), probe={"in_place": True})
    assert (tmp_path / "new").exists()


def test_a_program_that_would_escape_is_stopped(case, home, tmp_path):
    (tmp_path / "docker").symlink_to("/bin/true")
    job = conducted(case, sh(f"{tmp_path}/docker run image"), 'start("main")', 1)
    record = run(job)
    assert (
        record["status"] == "crashed"
        and "calls docker" in record["reason"]
        and "--in-place" in record["reason"]
    )


def test_nothing_starts_where_it_cannot_be_watched(case, home):
    """A process that is being traced cannot be traced again."""
    job = conducted(case, sh("echo started; rm notes"), 'start("main")', 1, cwd=str(home))
    outer = conducted(case.with_name("outer"), ["true"], 'start("main")', 1)
    inner = job_command(case.with_suffix(".json"), job)
    outer["stages"][0]["command"] = [
        *sh(f'"$@"; cat "{case}/record.json" "{case}"/logs/main.rank0.log'),
        "sh",
        *inner,
    ]
    run(outer)
    assert "ptrace" in output_of(outer)[0] and "--in-place" in output_of(outer)[0]
    assert "\nstarted" not in output_of(outer)[0]


def test_a_script_that_sets_pythonpath_keeps_the_probe(case, home):
    once(case, home, sh(f"PYTHONPATH=/mine {sys.executable} -c 'import sys; assert \"/mine\" in sys.path'"))
    assert (case / "logs/probe/main/python").exists()


def test_a_request_that_would_store_is_not_sent(case, home):
    heard = []

    class Server(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.command)
            self.send_response(200)
            self.end_headers()

        do_PUT = do_GET

    with HTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        script = f"""if True:
            import http.client
            for method in ("GET", "PUT"):
                connection = http.client.HTTPConnection("127.0.0.1", {server.server_port})
                connection.request(method, "/bucket/last.pt?signature=secret"); connection.getresponse()"""
        record = run(conducted(case, [sys.executable, "-c", script], 'start("main")', 1))
        server.shutdown()
    assert heard == ["GET"] and "PUT 127.0.0.1/bucket/last.pt, " in record["reason"]


def test_a_project_in_shared_memory_can_resume():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as home:
        script = 'start("main"); start("b", after="main")'
        job = conducted(Path(home, "case"), sh("echo x >> last.pt; wc -l < last.pt"), script, 1, cwd=home)
        assert (run(job)["status"], output_of(job), Path(home, "last.pt").exists()) == ("ok", ["2"], False)
