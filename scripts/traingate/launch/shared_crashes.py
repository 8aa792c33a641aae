"""Spends no more on a program once its first cases have all died of the same fault, such as a missing import.

Cases are kin if they start the same program of the same suite file in the same environment. Each that dies
before its arguments can matter leaves a note in the call's folder, where the later ones look.
"""

from __future__ import annotations

import json
import os
import re
import time
from contextlib import suppress

from traingate.launch import attempts
from traingate.launch.faults import tail
from traingate.records.files import read_json, write_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from traingate.launch.shapes import Attempt
    from traingate.records.job import Job

_ENOUGH = 3
_CANNOT_LOAD = (
    r"(?:ModuleNotFound|Import|Syntax|Indentation)Error: .*|No module named .*|can't open file .*"
    r"|error while loading shared libraries: .*|could not load the modules: .*"
)


def kin_of(job: Job, suite_file: str) -> str:
    import hashlib

    stage = job["stages"][0]
    commands = [role["command"] for role in stage["roles"].values()] or [stage["command"]]
    # Up to the script, the module or the code: its first argument that is no flag.
    heads = [
        words[: next((n for n in range(1, len(words)) if words[n][:1] != "-"), 0) + 1] for words in commands
    ]
    env = {name: value for name, value in stage["env"].items() if not name.startswith("TRAINGATE_")}
    roles_env = [role["env"] for role in stage["roles"].values()]
    around = [
        job.get(key) for key in ("wrapper", "conda", "modules", "container", "inherit", "before", "partition")
    ]
    facts = [
        suite_file,
        heads,
        sorted(job["programs"]),
        env,
        roles_env,
        stage["cwd"],
        stage["launcher"],
        around,
    ]
    return hashlib.sha256(
        json.dumps(facts).replace(json.dumps(job["folder"])[1:-1], "").encode()
    ).hexdigest()[:16]


def note_crash(job: Job, record: Attempt, log: str, call: str) -> None:
    if "kin" not in job or len(record["stages"]) != 1:
        return
    with suppress(OSError):
        if error := early_error(tail(os.path.join(job["folder"], log), 2**16), job["stages"][0]["cwd"]):
            note = {"error": error, "folder": job["folder"], "nodes": record["nodes"]}
            path = f"{call}/deaths/{job['kin']}/{os.urandom(6).hex()}.json"
            write_json(path, {**note, "seconds": time.time() - record["started"]})


def early_error(log: str, cwd: str) -> str:
    """The log's last line, if something could not be loaded. An indented import may depend on arguments."""
    import linecache

    log = re.sub(r"(?m)^\[rank\d+\]: ", "", log)
    trace = log.rpartition("Traceback (most recent call last):")[2]
    if frame := re.match(r'\s*File "(.+)", line (\d+), in ', trace):
        line = linecache.getline(os.path.join(cwd, frame[1]), int(frame[2]))
        if not line.startswith(("import ", "from ")):
            return ""
    found = re.search(_CANNOT_LOAD, trace.strip().rpartition("\n")[2])
    return found[0][:300] if found else ""


def reason_not_to_run(job: Job, call: str) -> str:
    if "kin" not in job or not os.path.isdir(folder := f"{call}/deaths/{job['kin']}"):
        return ""
    if os.path.exists(f"{folder}.json"):
        return str(read_json(f"{folder}.json")["reason"])
    deaths = [read_json(f"{folder}/{name}") for name in os.listdir(folder) if name.endswith(".json")]
    if len(deaths) < _ENOUGH:
        return ""
    others = list(_other_records(job["kin"], call, {death["folder"] for death in deaths}))
    if len({death["error"] for death in deaths}) > 1 or any(r["status"] in attempts.SETTLED for r in others):
        reason = ""
    elif any(record["status"] == "running" and _may_live(record, deaths) for record in others):
        return ""  # It is too soon to say.
    else:
        reason = (
            f"not run: the first {len(deaths)} cases of this program all died at once: {deaths[0]['error']}"
        )
    write_json(f"{folder}.json", {"reason": reason})
    return reason


def _may_live(record: Attempt, deaths: list[Any]) -> bool:
    """It has outlived the dead, or the fault may be their node's."""
    elsewhere = not any(set(death["nodes"]) & set(record["nodes"]) for death in deaths)
    return elsewhere or time.time() - record["started"] > 2 * max(death["seconds"] for death in deaths) + 1


def _other_records(kin: str, call: str, dead: set[str]) -> Iterator[Attempt]:
    import glob

    for name in glob.glob("jobs/*/*.json", root_dir=call):
        for case in read_json(f"{call}/{name}")["cases"]:
            if case["kin"] == kin and case["folder"] not in dead and (record := attempts.own_attempt(case)):
                yield record
