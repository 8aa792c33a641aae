"""What the archive offers to one suite's checks, and what it means if that is nothing."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from traingate.archive.baselines import Baselines
from traingate.archive.layout import list_builds
from traingate.archive.lookback import Lookback
from traingate.archive.losses import Losses
from traingate.archive.matching import experiment_of, overrides_of
from traingate.archive.past import Past, read_past
from traingate.archive.restarts import LEVEL_BUILDS
from traingate.archive.store import refusal
from traingate.checks.outcome import Outcome
from traingate.config.load_site import LOCAL, site_files
from traingate.records.plan import Plan, PlannedCheck, PlannedSuite
from traingate.records.redaction import Redactor
from traingate.records.summary import Params


class ArchivedEvidence:
    def __init__(self, plan: Plan, suite: PlannedSuite) -> None:
        self.plan, self.suite = plan, suite
        given = {"file": suite["file"], "settings": suite["settings"], "overrides": overrides_of(plan, suite)}
        self.look = Lookback(
            Path(plan["settings"]["archive_dir"]),
            plan["site"],
            plan["tier"],
            plan["started"],
            [suite["name"], *suite["formerly"]],
            suite["axes"],
            suite["settings"],
            experiment_of(Redactor.of_plan(plan).hide(given)),  # as the archive will hold it
        )
        planned = [(check["name"], check["params"]) for check in suite["checks"]]
        self._losses = Losses(self.look, Path(suite["file"]), Path(plan["folder"]).parent, planned)
        self._baselines = Baselines(self.look)

    def values(self, check: str, metric: str, params: Params) -> list[float]:
        return self._past.values(check, metric, params)

    def baseline(self, check: str, params: Params) -> tuple[str, Any] | None:
        return self._baselines.read(check, params)

    def without_yardstick(self, check: PlannedCheck, yardstick: str, outcome: Outcome) -> Outcome:
        """Only a history that is being gathered may wait. What was lost is an error until it is accepted."""
        lost = self._losses.of(check["name"], check["params"], yardstick)
        lost = lost or self._losses.under_another_site(
            check["name"], yardstick, self.plan["host"], self._sites
        )
        if yardstick == "baseline" and not lost and self._baselines.exist(check["name"], check["params"]):
            lost = f"its file is missing from {self.look.archive}"
        if lost:
            message = f"its {yardstick} is lost: {lost}. Undo that, or begin anew with `traingate accept`"
            return replace(
                outcome, verdict="error", message=message, details=outcome.details | {"lost": lost}
            )
        outcome.details["first"] = True
        if yardstick == "history":
            obstacle = self._obstacle(check)
        else:
            obstacle = self._never_kept() or "the next build is compared with it"
        return (
            replace(outcome, verdict="error", message=f"{outcome.message}; {obstacle}")
            if obstacle
            else outcome
        )

    def _obstacle(self, check: PlannedCheck) -> str:
        """Why waiting would never end."""
        if self.values(check["name"], check["options"].get("metric", ""), check["params"]):
            return ""
        if self.look.experiment and self._losses.other_experiments() >= LEVEL_BUILDS:
            return (
                "builds with other --set values or arguments share none; let the environment hold what varies"
            )
        return self._never_kept()

    def _never_kept(self) -> str:
        if why := refusal(self.plan):
            return f"this build is not archived, since {why}"
        ci = self.plan["ci"]
        if ci and ci["number"] != "1" and not list_builds(self.look.archive):
            return f"{self.look.archive} is empty in this CI build; keep it from one build to the next"
        return ""

    @cached_property
    def _sites(self) -> set[str]:
        return {LOCAL, *site_files([Path(self.suite["file"])])}

    @cached_property
    def _past(self) -> Past:
        return read_past(self.look)
