"""The check step: a verdict for every planned case and check of a suite, whatever exists of them."""

from datetime import UTC, datetime
from typing import cast

from traingate.checks.check import Check, planned_check
from traingate.checks.diagnosis import diagnose
from traingate.checks.judging import apply_known_failures, judge
from traingate.checks.outcome import CannotJudge, Outcome, finite
from traingate.checks.status import suite_verdict
from traingate.config.any_check import PLANNED_ONLY
from traingate.errors import UserError
from traingate.records.plan import EVIDENCE, Plan, PlannedCase, PlannedCheck, PlannedSuite
from traingate.records.summary import CaseResult, CheckResult, Line, SuiteResult
from traingate.workflow import case_results
from traingate.workflow.rerun import rerun_command
from traingate.workflow.suite_evidence import SuiteEvidence

CURVES_PER_CHECK = 6
LINES_PER_METRIC = 12
METRICS_DRAWN = 3
CASES_WITH_TAILS = 200  # in a larger suite, only cases that went wrong show their log


def check_suite(plan: Plan, suite: PlannedSuite) -> SuiteResult:
    return _Judging(plan, suite).result()


class _Judging:
    def __init__(self, plan: Plan, suite: PlannedSuite) -> None:
        self.plan, self.suite = plan, suite
        self.evidence = SuiteEvidence(plan, suite)
        self.not_covered = list(suite["not_covered"])
        self.software: list[dict[str, str]] = []
        self.cases = {case["id"]: self._case(case) for case in suite["cases"]}

    def result(self) -> SuiteResult:
        suite, cases = self.suite, list(self.cases.values())
        planned = [*zip(suite["checks"], self.evidence.checks, strict=True), *self._unjudged_evidence()]
        checks = [result for pair in planned for result in self._check(*pair)]
        _keep_worst_curves(checks)
        blamed = {
            case for check in checks if check["verdict"] in ("fail", "error") for case in check["cases"]
        }
        for case_id, record in self.evidence.records.items():
            folder = self.evidence.cases[case_id].job["folder"]
            if case_id in blamed or self.cases[case_id]["status"] != "ok":
                self.cases[case_id]["log_tail"] = case_results.log_tail(folder, record, 25)
            elif len(cases) <= CASES_WITH_TAILS:
                self.cases[case_id]["log_tail"] = case_results.log_tail(folder, record, 6)
        verdict, reason = suite_verdict(cases, checks)
        pattern, diagnosis = diagnose(suite["axes"], cases, checks)
        return SuiteResult(
            name=suite["name"],
            description=suite["description"],
            file=suite["file"],
            formerly=suite["formerly"],
            axes=suite["axes"],
            settings=suite["settings"],
            verdict=verdict,
            reason=suite["skip"] or reason,
            pattern=pattern,
            diagnosis=diagnosis,
            not_covered=list(dict.fromkeys(self.not_covered)),
            software=self.software,
            cases=cases,
            checks=checks,
            lines=self._lines(blamed),
        )

    def _case(self, case: PlannedCase) -> CaseResult:
        if not (evidence := self.evidence.cases.get(case["id"])):
            return case_results.case_result(self.plan, case, None, "skipped", case["skip"])
        record = self.evidence.records.get(case["id"])
        result = case_results.case_result(self.plan, case, record, evidence.status, evidence.reason)
        if record and (hosts := {s["name"]: s["hosts"] for s in record["stages"] if "hosts" in s}):
            result["hosts"] = hosts
        if record and "inventory" in record:
            if (versions := record["inventory"]["versions"]) not in self.software:
                self.software.append(versions)
            result["software"] = self.software.index(versions)
        if evidence.status != "ok":
            result["rerun"] = rerun_command(self.plan, self.suite, [case["id"]])
            return result
        if evidence.warnings:
            result["warnings"] = evidence.warnings
        latest = case_results.latest_series(self.evidence.metrics[case["id"]])
        result["values"] = case_results.last_values(latest, self.evidence.named)
        if export := self.suite["export"]:
            result["lowest"] = case_results.lowest_value(latest.get(export["metric"], []))
        return result

    def _unjudged_evidence(self) -> list[tuple[PlannedCheck, Check]]:
        """Flaws show in a case's checks. One that has no check gets a result for them."""
        judged = {case for check in self.suite["checks"] if not check["skip"] for case in check["cases"]}
        name, kind = EVIDENCE, PLANNED_ONLY
        return [
            (
                PlannedCheck(name=name, kind=kind, params=case.params, cases=[own], skip="", options={}),
                planned_check(kind, name, {}),
            )
            for own, case in self.evidence.cases.items()
            if case.status == "ok" and own not in judged and case.flaws
        ]

    def _check(self, planned: PlannedCheck, check: Check | None) -> list[CheckResult]:
        if planned["skip"] or check is None:
            outcome = Outcome("error" if planned.get("undeclared") else "skip", planned["skip"])
            return [self._result(planned, check, outcome)]
        cases = [self.evidence.cases[case_id] for case_id in planned["cases"]]
        outcomes = [self._looked_into(planned, check, outcome) for outcome in judge(check, cases)]
        results = [self._result(planned, check, outcome) for outcome in outcomes]
        values, today = cases[0].context.keys | planned["params"], datetime.now(UTC).date()
        for result, outcome in zip(results, outcomes, strict=True):
            self.not_covered += outcome.not_covered
            apply_known_failures(result, outcome.flaws, values, self.suite["known_failures"], today)
        return results

    def _looked_into(self, planned: PlannedCheck, check: Check, outcome: Outcome) -> Outcome:
        """A kind skips where the archive gave it too little. Why that is decides the verdict."""
        if outcome.verdict != "skip" or not (yardstick := check.traits.yardstick):
            return outcome
        try:
            return self.evidence.archived.without_yardstick(planned, yardstick, outcome)
        except UserError as error:
            return CannotJudge(str(error)).outcome()

    def _result(self, planned: PlannedCheck, check: Check | None, outcome: Outcome) -> CheckResult:
        result = CheckResult(
            name=outcome.name or planned["name"],
            kind=planned["kind"],
            metric=check.metric_named() if check else None,
            params=planned["params"],
            verdict=outcome.verdict,
            message=outcome.message,
            first_step=outcome.first_step,
            cases=planned["cases"],
            value=finite(outcome.value),
            used=finite(outcome.used),
        )
        if outcome.verdict in ("fail", "error") and not planned["skip"]:
            result["rerun"] = rerun_command(self.plan, self.suite, planned["cases"])
        extras = {"warnings": outcome.warnings, **outcome.details}
        if check:
            extras |= {"symmetric": check.traits.symmetric, "against": check.traits.yardstick}
        return cast(CheckResult, result | {key: value for key, value in extras.items() if value})

    def _lines(self, blamed: set[str]) -> dict[str, list[Line]]:
        """Losses and checked metrics, of the failing cases first and else of cases across the matrix."""
        ids = list(self.evidence.metrics)
        spread = ids[:: len(ids) // LINES_PER_METRIC or 1]
        chosen = list(dict.fromkeys([c for c in ids if c in blamed][: LINES_PER_METRIC * 2 // 3] + spread))
        lines: dict[str, list[Line]] = {}
        for case_id in chosen[:LINES_PER_METRIC]:
            for metric, (series, *_) in case_results.latest_series(self.evidence.metrics[case_id]).items():
                if len(series["values"]) > 1 and (metric in self.evidence.named or _is_loss(metric)):
                    lines.setdefault(metric, []).append(case_results.line_of(case_id, series))
        return {name: lines[name] for name in sorted(lines, key=lambda m: not _is_loss(m))[:METRICS_DRAWN]}


def _is_loss(metric: str) -> bool:
    return metric.endswith(("loss", "objective_function"))


def _keep_worst_curves(checks: list[CheckResult]) -> None:
    kept: dict[str, int] = {}
    drawn = [check for check in checks if "curve" in check]
    for check in sorted(drawn, key=lambda c: (c["verdict"] == "pass", -(c.get("used") or 0))):
        kept[check["name"]] = kept.get(check["name"], 0) + 1
        if kept[check["name"]] > CURVES_PER_CHECK:
            del check["curve"]
