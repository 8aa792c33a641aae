"""The suites of a battery that judges by the probe's fingerprints."""

from collections.abc import Iterator
from itertools import pairwise

from traingate.generate.battery_checks import ONE_RANK
from traingate.generate.battery_resumes import Resumes
from traingate.generate.battery_suites import Data, Suites


class ProbedSuites(Suites):
    def all(self) -> dict[str, Data]:
        design, flags, resumes = self.design, self.design.battery.flags, Resumes(self.design)
        suites = {"audit": self.audit()}
        # Without a flag for the batch, more ranks mean more rows. The audit compares those by replay.
        ranks = design.ranks if flags.set_the_batch else []
        if ranks or design.accumulation > 1:
            suites["parity"] = self.parity(ranks)
        if flags.seed:
            suites["repeat"] = self.repeat()
        if not resumes.why_none:
            suites["resume"] = self.resumed(resumes)
        first = "parity" if "parity" in suites else "audit"
        suites[first] = self.with_own(suites[first])
        suites[first]["not_covered"] += [*self._gaps(bool(ranks)), *resumes.not_covered()]
        return suites

    def audit(self) -> Data:
        design = self.design
        suite = self._suite(
            "Each update is what one process computes from the same rows",
            {"num_ranks": design.ranks or [1], "accumulation": [design.accumulation]},
            self._stage("{stage}", design.steps) | {"probe": {"steps": design.steps, "reference": True}},
            [],
        )
        return suite | {"checks": [{"kind": "audit", "allow": design.battery.allow}]}

    def parity(self, ranks: list[int]) -> Data:
        suite = super().parity(ranks)
        suite["run"]["probe"] = {"steps": self.design.steps, "dropout": False}
        own = {"name": "fingerprints", "kind": "parity", "probe": True, "reference": dict(ONE_RANK)}
        logged = suite["checks"] if ranks or not self.design.ranks else []
        return suite | {"checks": [own | {"where_comparable": True}, *logged]}

    def repeat(self) -> Data:
        suite = super().repeat()
        suite["run"]["probe"] = {"steps": "{{ run_steps }}"}
        own = {"name": "repeat_fingerprints", "kind": "parity", "probe": True, "reference": {"repeat": 1}}
        checks = [own, *suite["checks"]]
        if self.design.ranks:
            checks.append({"name": "identical_fingerprints", "kind": "identical", "probe": True})
        return suite | {"checks": checks}

    def resumed(self, resumes: Resumes) -> Data:
        """The probe ends each stage once its checkpoint is due, and the next stage goes on from there."""
        design, stages, earlier = self.design, {}, ""
        for start, end in pairwise([0, *resumes.steps, design.steps]):
            name = f"from_{start}" if start else "start"
            # A trainer that is given no path finds its checkpoint where it writes the next.
            folder = name if resumes.takes_a_path else "resumed"
            values: dict[str, int | str] = {"stop": end, "save_every": resumes.period}
            values["save"] = resumes.path(folder, end)
            if start:
                values["resume"] = resumes.path(earlier, start)
            stages[name] = self._stage(folder, design.steps, (start, end), **values)
            stages[name]["probe"] = {"steps": end - start}
            earlier = folder
        before, *after = stages
        # Last, so that no resume can read one of its checkpoints.
        stages["straight"] = self._stage("straight", design.steps, save_every=resumes.period)
        stages["straight"]["probe"] = {"steps": design.steps}
        suite = self._suite(
            "A run that is stopped and resumed, again and again, continues like one that was not",
            {"num_ranks": design.ranks[:1] or [1], "accumulation": [design.accumulation]},
            {"stages": stages},
            [],
        )
        check = {"name": "resume", "kind": "resume", "probe": True, "before": before, "after": after}
        return suite | {
            "checks": [check | {"straight": "straight", "not_restored": design.battery.not_restored}]
        }

    def _gaps(self, across_ranks: bool) -> Iterator[str]:
        design, logs = self.design, self.design.battery.logs
        evaluates = logs.test_rows or logs.test_loss or logs.test_accuracy
        gaps = {
            "several ranks": not design.ranks and "`ranks` has only 1",
            "accumulation against one large batch": design.accumulation == 1
            and ("`accumulation` is 1" if design.accumulates else "`flags` has no accumulation"),
            "a repeat": not design.battery.flags.seed and "`flags` has no seed",
            "memory growth": not (design.battery.flags.seed and design.long_steps)
            and "`flags` needs seed, and steps or stop",
            "evaluation": not evaluates and "`logs` has no test_rows, test_loss or test_accuracy",
            "step time": not logs.step_time and "`logs` has no step_time",
            "what `logs` and `weights` name": design.ranks
            and not across_ranks
            and (logs.model_fields_set or design.battery.weights)
            and "no flag keeps the batch the same on more ranks",
        }
        return (f"{what}: {why}" for what, why in gaps.items() if why)
