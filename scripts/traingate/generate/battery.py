"""Expands a file with the key `battery` into ordinary suites, as a user would write them."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from traingate.audit.folders import MAIN
from traingate.config.battery import Battery
from traingate.config.suite import Suite
from traingate.config.validate import validate
from traingate.config.yaml_file import Document
from traingate.generate.battery_design import Design, Resumes
from traingate.generate.stages import named_for

Data = dict[str, Any]
DEFAULT_TIMEOUT = "10m"
COUNTED_LOSS = "loss_steps"
ONE_RANK = {"num_ranks": 1, "accumulation": 1}

# Times are compared at their minimum, since load only adds to them. Below these amounts the operating
# system's scheduling and allocation decide the result, not the trainer.
SCHEDULING_SECONDS = 0.025
ALLOCATION_MB = 8

_OWN_NAMES = {
    "num_ranks",
    "accumulation",
    "run_steps",
    "uneven_shards",
    "epoch_steps",
    "resume_step",
    "ranks",
}


class BatteryFile(Suite):
    battery: Battery


def expand_battery(name: str, document: Document) -> list[tuple[str, Document]]:
    written = validate(BatteryFile, document)
    by_stage = any(not metric.file or "{stage}" in metric.file for metric in written.metrics)
    design = Design(written.battery, by_stage or not written.metrics)
    _refuse_conflicts(written, design, document)
    suites = (ProbedSuites if written.battery.probe else Suites)(document, written, design).all()
    everywhere = {check.get("name") for suite in suites.values() for check in suite["checks"]}
    for part, suite in suites.items():
        if written.formerly:
            suite["formerly"] = [f"{old}_{part}" for old in written.formerly]
        if written.known_failures:
            own = {check.get("name") for check in suite["checks"]}
            suite["known_failures"] = [
                known
                for known in document.data["known_failures"]
                if known["check"] in own or (part == next(iter(suites)) and known["check"] not in everywhere)
            ]
    return [
        (f"{name}_{part}", Document(data, document.origin, document.places)) for part, data in suites.items()
    ]


def _refuse_conflicts(written: BatteryFile, design: Design, document: Document) -> None:
    battery, flags = written.battery, written.battery.flags
    for key in ("ranks", "stages", "roles"):
        if getattr(written.run, key):
            raise document.error(
                ("run", key), "a battery sets the ranks and stages itself; give one `command`"
            )
    if written.run.probe:
        raise document.error(("run", "probe"), "a battery sets the probe itself; give `battery.probe: true`")
    if not written.run.command:
        raise document.error(("run",), "a battery needs the trainer's `command`")
    for section in ("matrix", "derive", "vars"):
        if taken := _OWN_NAMES & getattr(written, section).keys():
            raise document.error((section, min(taken)), "the battery uses this name itself")
    pieces = {n * design.accumulation for n in [1, *design.ranks]}
    divisors = pieces if flags.micro_batch else design.ranks if flags.rank_batch else []
    if wrong := [n for n in sorted(divisors) if design.batch % n]:
        raise document.error(
            ("battery", "batch"), f"should divide by {wrong[0]}, as the flag sets one rank's share"
        )
    if design.batch < max(pieces):
        raise document.error(
            ("battery", "batch"), f"is too small for {max(pieces)} micro-batches over all ranks"
        )
    if battery.train_rows and battery.train_rows < design.batch:
        raise document.error(("battery", "train_rows"), "is less than one batch")


class Suites:
    def __init__(self, document: Document, written: Suite, design: Design) -> None:
        self.design, self.written = design, written
        self.data = {
            key: value for key, value in document.data.items() if key != "battery" and value is not None
        }

    def all(self) -> dict[str, Data]:
        suites = {"parity": self.with_own(self.parity(self.design.ranks)), "repeat": self.repeat()}
        suites["parity"]["not_covered"] += self.design.not_covered()
        return suites if self.design.why_no_resume else suites | {"resume": self.resume()}

    def with_own(self, suite: Data) -> Data:
        """The keys of the file that belong in only one of its suites."""
        own = {key: self.data[key] for key in ("export",) if key in self.data}
        checks = [*self.data.get("checks", []), *suite["checks"]]
        return suite | own | {"checks": checks, "not_covered": list(self.written.not_covered)}

    def parity(self, ranks: list[int]) -> Data:
        design = self.design
        suite = self._suite(
            "Any number of ranks and micro-batches trains and evaluates like one process",
            {"num_ranks": [1, *ranks], "accumulation": sorted({1, design.accumulation})},
            self._stage(MAIN, design.steps),
            self._counted(design.steps),
        )
        suite["derive"]["uneven_shards"] = f"{{{{ num_ranks in {design.uneven_ranks} }}}}"
        return suite | {"checks": _parity_checks(design, MAIN)}

    def repeat(self) -> Data:
        design = self.design
        lengths = [design.steps, design.long_steps] if design.long_steps else [design.steps]
        suite = self._suite(
            "A repeat gives the same numbers, and a long run neither drifts nor grows",
            {
                "num_ranks": design.ranks[-1:] or [1],
                "accumulation": [design.accumulation],
                "run_steps": lengths,
            },
            self._stage(MAIN, "{{ run_steps }}"),
            self._counted("{{ run_steps }}"),
        )
        suite["repeats"] = max(2, self.written.repeats)
        suite["exclude"] = [*suite.get("exclude", []), f"{{{{ repeat > 1 and run_steps > {design.steps} }}}}"]
        return suite | {"checks": _repeat_checks(design, MAIN)}

    def resume(self) -> Data:
        design, checkpoint = self.design, "{{ case_dir }}/checkpoint"
        stages = {
            "straight": self._stage("straight", design.steps),
            "before": self._stage("before", design.steps, stop=design.resume_step, save=checkpoint),
            "after": self._stage("after", design.steps, resume=checkpoint),
        }
        suite = self._suite(
            "A run that is stopped and resumed continues like one that was not",
            {"num_ranks": design.ranks[:1] or [1], "accumulation": [design.accumulation]},
            {"stages": stages},
            [source | {"stage": "straight"} for source in self._counted(design.steps)],
        )
        suite["derive"]["resume_step"] = design.resume_step
        return suite | {"checks": _resume_checks(design)}

    def _suite(self, purpose: str, axes: Data, commands: Data, counted: list[Data]) -> Data:
        data = {
            key: value for key, value in self.data.items() if key not in ("checks", "export", "not_covered")
        }
        run = {key: value for key, value in data["run"].items() if key != "command" and value is not None}
        if "stages" in commands and "{stage}" in str(run.get("env")):
            del run["env"]
        return data | {
            "description": f"{self.written.description}. {purpose}" if self.written.description else purpose,
            "matrix": axes | data.get("matrix", {}),
            "derive": data.get("derive", {}) | {"epoch_steps": self.design.epoch_steps},
            "run": {"timeout": DEFAULT_TIMEOUT, **run, "ranks": "{{ num_ranks }}", **commands},
            "metrics": [*(data.get("metrics") or [{}]), *counted],
        }

    def _stage(
        self, stage: str, steps: int | str, span: tuple[int, int] | None = None, **own: int | str
    ) -> Data:
        battery, batch, run = self.design.battery, self.design.batch, self.data["run"]
        values: Data = {
            "batch": batch,
            "rank_batch": f"{{{{ {batch} // num_ranks }}}}",
            "micro_batch": f"{{{{ {batch} // num_ranks // accumulation }}}}",
            "accumulation": "{{ accumulation }}",
            "global_accumulation": "{{ accumulation * num_ranks }}",
            "seed": battery.seed,
            "steps": steps,
            "stop": steps,
        } | own
        command = run["command"] if isinstance(run["command"], list) else [run["command"]]
        start, end = span or (self.design.resume_step,) * 2  # the steps that it resumes from and saves at
        flags = [
            word.replace("{step}", str(start if name == "resume" else end)).replace("{}", str(value))
            for name, value in values.items()
            for word in getattr(battery.flags, name) or []
        ]
        env = {"env": run["env"]} if "{stage}" in str(run.get("env")) else {}
        return named_for(stage, {"command": [*command, *flags], **env})

    def _counted(self, steps: int | str) -> list[Data]:
        """The loss once more, under a name of its own: `expect` on a whole format would bind every metric."""
        if not (loss := self.design.loss):
            return []
        sources = self.data.get("metrics") or [{}]
        named = [source for source in sources if source.get("name") == loss]
        copies = []
        for source in named or [source for source in sources if not source.get("name")]:
            copy = {key: source[key] for key in ("pattern", "format", "file") if source.get(key)}
            if "pattern" not in copy:
                renamed = [old for old, new in (source.get("rename") or {}).items() if new == loss]
                copy["rename"] = dict.fromkeys(renamed or [loss], COUNTED_LOSS)
            copies.append({"name": COUNTED_LOSS, **copy})
        return [*copies[:-1], *(copy | {"expect": {"steps": steps}} for copy in copies[-1:])]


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
        # Two splits may train on other rows. The audit compares evaluations with the same weights.
        logged = [check for check in suite["checks"] if check["name"] not in ("test_loss", "test_accuracy")]
        logged = logged if ranks or not self.design.ranks else []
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
        check |= {"straight": "straight", "not_restored": design.battery.not_restored}
        return suite | {"checks": [check | {"logs": design.logged_after_resumes}]}

    def _gaps(self, across_ranks: bool) -> Iterator[str]:
        design, logs = self.design, self.design.battery.logs
        gaps = {
            "several ranks": not design.ranks and "`ranks` has only 1",
            "accumulation against one large batch": design.accumulation == 1
            and ("`accumulation` is 1" if design.accumulates else "`flags` has no accumulation"),
            "a repeat": not design.battery.flags.seed and "`flags` has no seed",
            "memory growth": not (design.battery.flags.seed and design.long_steps)
            and "`flags` needs seed, and steps or stop",
            "step time": not logs.step_time and "`logs` has no step_time",
            "what `logs` and `weights` name": design.ranks
            and not across_ranks
            and (logs.model_fields_set or design.battery.weights)
            and "no flag keeps the batch the same on more ranks",
        }
        return (f"{what}: {why}" for what, why in gaps.items() if why)


def _checks(*entries: Data) -> list[Data]:
    """Those for which the trainer has the metric or file."""
    return [entry for entry in entries if entry.get("metric") or entry.get("file")]


def _parity(name: str, metric: str | None, reference: dict[str, int], **options: Any) -> Data:
    return {"name": name, "kind": "parity", "metric": metric, "reference": dict(reference), **options}


def _within(design: Design, key: str) -> Data:
    """A default cannot know how many digits the trainer prints."""
    limits = design.battery.tolerances
    keys: Data = {"rel_tol": getattr(limits, key)} | ({"abs_tol": limits.loss} if key == "loss" else {})
    return keys if key in limits.model_fields_set else keys | {"to_printed_digits": True}


def _identical(design: Design, stage: str, **options: Any) -> Iterator[Data]:
    if not design.ranks:
        return
    weights = design.battery.weights and design.battery.weights.replace("{stage}", stage)
    yield {
        "name": "identical_checksum",
        "kind": "identical",
        "metric": design.battery.logs.checksum,
        **options,
    }
    yield {"name": "identical_weights", "kind": "identical", "file": weights, **options}


def _parity_checks(design: Design, stage: str) -> list[Data]:
    battery, logs, limit = design.battery, design.battery.logs, design.battery.tolerances
    several = {"num_ranks": design.ranks}
    loss = _parity("loss", design.loss, ONE_RANK, **_within(design, "loss"))
    if battery.local_loss and design.uneven_ranks:  # A mean of unequal shards' means is not the batch's.
        even = [n for n in design.ranks if n not in design.uneven_ranks]
        loss = loss | {"where": {"num_ranks": [1, *even]}} if even or design.accumulation > 1 else {}
    rows = _parity("test_rows", logs.test_rows, ONE_RANK, reduce="last")
    if count := battery.test_rows:
        rows = {"name": "test_rows", "kind": "bounds", "metric": logs.test_rows, "min": count, "max": count}
    fastest = {"reduce": "min", "better": "lower"}
    checks = _checks(
        loss,
        _parity("grad_norm", logs.grad_norm, ONE_RANK, **_within(design, "grad_norm")),
        *_identical(design, stage, where=several),
        rows,
        _parity("test_loss", logs.test_loss, ONE_RANK, reduce="last", **_within(design, "test_loss")),
        _parity("test_accuracy", logs.test_accuracy, ONE_RANK, reduce="last", rel_tol=limit.test_accuracy),
        _parity("step_time_by_ranks", logs.step_time if design.ranks else None, {"num_ranks": 1}, **fastest)
        | {"warmup": design.steps // 2, "rel_tol": limit.step_time, "abs_tol": 2 * SCHEDULING_SECONDS},
        # A bare ratio has no such allowance, and a busy neighbour core alone can triple a short step.
        {"name": "step_time_growth", "kind": "bounds", "metric": logs.step_time, "reduce": "growth"}
        | {"max": 2 * (1 + limit.step_time), "where": {"num_ranks": [1]}},
    )
    if not design.ranks and design.accumulation == 1:  # The reference is the only case.
        return [check for check in checks if check["kind"] != "parity"]
    if not design.ranks or design.accumulation == 1:
        return checks
    return checks + _checks(
        _parity("step_time_by_accumulation", logs.step_time, {"accumulation": 1}, where=several, **fastest)
        | {"rel_tol": limit.step_time / 2, "abs_tol": SCHEDULING_SECONDS},
        _parity(
            "reductions", logs.reductions, {"accumulation": 1}, where=several, reduce="sum", better="lower"
        ),
    )


def _resume_checks(design: Design) -> list[Data]:
    """Not exact, since a fresh process may add in another order: PyTorch's DDP does in its first step."""
    battery, logs, limit = design.battery, design.battery.logs, design.battery.tolerances
    files = {"kind": "resume", "after": "after", "straight": "straight"}
    series = files | {"before": "before"}
    weights = battery.weights if "{stage}" in (battery.weights or "") else None
    return _checks(
        {"name": "resume_loss", **series, "metric": design.loss, **_within(design, "loss")},
        {"name": "resume_grad_norm", **series, "metric": logs.grad_norm, **_within(design, "grad_norm")},
        {
            "name": "resume_weights",
            **files,
            "file": weights,
            "rel_tol": limit.weights,
            "abs_tol": limit.weights,
        },
        *_identical(design, "after"),
    )


def _repeat_checks(design: Design, stage: str) -> list[Data]:
    logs, limit = design.battery.logs, design.battery.tolerances
    first = {"repeat": 1}
    checks = _checks(
        _parity("repeat_loss", design.loss, first, rel_tol=limit.repeat),
        _parity("repeat_grad_norm", logs.grad_norm, first, rel_tol=limit.repeat),
        _parity("repeat_test_loss", logs.test_loss, first, reduce="last", rel_tol=limit.repeat),
    )
    if not design.long_steps:
        return checks
    return checks + _checks(
        *_identical(design, stage, where={"run_steps": [design.long_steps]}),
        _parity("memory_growth", logs.memory or "peak_memory_mb", {"run_steps": design.steps}, reduce="max")
        | {"better": "lower", "rel_tol": limit.memory, "abs_tol": ALLOCATION_MB},
    )
