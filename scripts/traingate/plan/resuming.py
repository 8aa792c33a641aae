"""What a resumed build may keep: only runs of the code and inputs that it names, and all of its failures."""

import glob
import os
from collections import Counter
from functools import cache
from pathlib import Path

from traingate.errors import UserError
from traingate.records.build_folder import read_record
from traingate.records.files import read_json
from traingate.records.job import SETTLED, Job, Record
from traingate.records.origin import signature
from traingate.records.plan import CaseKey, Plan, PlannedSuite
from traingate.records.summary import SuiteResult


class Resumption:
    def __init__(
        self, earlier: Plan, suites: list[PlannedSuite], commit: str | None, rerun_failed: bool
    ) -> None:
        self.earlier, self.commit = earlier, commit
        self.done: set[CaseKey] = set()
        self._outdated: Counter[str] = Counter()
        self._signature, self._was_removed = cache(signature), cache(_was_removed)
        judged, jobs = _last_judging(Path(earlier["folder"])), _jobs(suites)
        dropped = set(_jobs(earlier["suites"])) - _passed(judged) - set(jobs)
        self._refuse_shedding(dropped | _left_by_their_check(judged, suites))
        again = _failed(judged) if rerun_failed else set()
        for key, job in jobs.items():
            record = read_record(job)
            if key in again or record is None or record["status"] not in SETTLED:
                continue
            if change := self._change(job, record):
                self._outdated[change] += 1
            else:
                self.done.add(key)

    def notes(self) -> list[str]:
        began = self.earlier["started"][:16].replace("T", " ")
        return [f"Resuming the build {self.earlier['build']}, begun on {began} UTC."] + [
            f"{count} finished {'case trains' if count == 1 else 'cases train'} again, since {change}."
            for change, count in self._outdated.most_common(5)
        ]

    def _change(self, job: Job, record: Record) -> str:
        if self.commit and record["commit"] != self.commit:
            return f"the commit is now {self.commit[:12]}"
        if (origin := record.get("origin")) is None:
            return ""
        # Only a run that knew of a file outside its folder has noted what was in it before.
        unseen = set(job.get("reads", [])) - set(origin.get("reads", job.get("reads", [])))
        own = os.path.join(glob.escape(job["folder"]), "")
        if outside := sorted(name for name in unseen if not os.path.normpath(name).startswith(own)):
            return f"metrics are now read from {outside[0]}"
        changed = (path for path, was in origin["inputs"].items() if self._signature(path) != was)
        if path := next(changed, ""):
            return f"{path} has changed"
        installed = record["inventory"]["installed"] if "inventory" in record else []
        if gone := next((path for path in installed if self._was_removed(path)), ""):
            return f"{os.path.basename(gone).rpartition('.')[0]} is no longer installed"
        if origin["code"] != job.get("code", ""):
            return "tracked files, or Python files around the script, have changed"
        return ""

    def _refuse_shedding(self, dropped: set[CaseKey]) -> None:
        if dropped:
            more = f" and {len(dropped) - 1} more" if len(dropped) > 1 else ""
            raise UserError(
                f"the build {self.earlier['build']} cannot resume without the case {'/'.join(min(dropped))}"
                f"{more}, which did not pass in it. To run fewer cases, start a new build"
            )


def _was_removed(path: str) -> bool:
    """An environment that only the nodes can see tells nothing."""
    return os.path.isdir(os.path.dirname(path)) and not os.path.exists(path)


def _jobs(suites: list[PlannedSuite]) -> dict[CaseKey, Job]:
    return {
        (suite["name"], case["id"]): case["job"]
        for suite in suites
        for case in suite["cases"]
        if case["job"] and not case["skip"]
    }


def _last_judging(folder: Path) -> list[SuiteResult]:
    try:
        return list(read_json(folder / "summary.json")["suites"])
    except (FileNotFoundError, UserError):
        return []


def _passed(suites: list[SuiteResult]) -> set[CaseKey]:
    ended = {(s["name"], case["id"]) for s in suites for case in s["cases"] if case["status"] == "ok"}
    return ended - {
        (suite["name"], case)
        for suite in suites
        for check in suite["checks"]
        if check["verdict"] in ("fail", "error")
        for case in check["cases"]
    }


def _left_by_their_check(judged: list[SuiteResult], suites: list[PlannedSuite]) -> set[CaseKey]:
    """Cases that failed a check which is still there, but now passes them by."""
    covered: dict[tuple[str, str], set[str]] = {}
    for suite in suites:
        for planned in suite["checks"]:
            cases = covered.setdefault((suite["name"], planned["name"]), set())
            cases.update(() if planned["skip"] else planned["cases"])
    skipped = {s["name"]: {case["id"] for case in s["cases"] if case["status"] == "skipped"} for s in judged}
    return {
        (suite["name"], case)
        for suite in judged
        for check in suite["checks"]
        if check["verdict"] in ("fail", "error") and skipped[suite["name"]].isdisjoint(check["cases"])
        for case in check["cases"][:1]  # any others are what it was compared with
        if case not in covered.get((suite["name"], check["name"]), [case])
    }


def _failed(suites: list[SuiteResult]) -> set[CaseKey]:
    """The cases behind the failures and errors."""
    failed = set()
    for suite in suites:
        status = {case["id"]: case["status"] for case in suite["cases"]}
        failed |= {(suite["name"], case) for case in status if status[case] not in ("ok", "skipped")}
        for check in suite["checks"]:
            # Where a partner crashed, the healthy case has nothing to answer for.
            all_ended = all(status[case] == "ok" for case in check["cases"])
            if check["verdict"] == "fail" or (check["verdict"] == "error" and all_ended):
                failed |= {(suite["name"], case) for case in check["cases"]}
    return failed
