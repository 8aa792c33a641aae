"""Expands a file with the key `battery` into ordinary suites."""

from typing import Any

from traingate.config.battery import Battery
from traingate.config.suite import Suite
from traingate.config.validate import validate
from traingate.config.yaml_file import Document
from traingate.plan.battery_checks import parity_checks, repeat_checks, resume_checks
from traingate.plan.battery_design import Design
from traingate.plan.job import MAIN_STAGE

Data = dict[str, Any]
DEFAULT_TIMEOUT = "10m"
COUNTED_LOSS = "loss_steps"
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
    maker = _Maker(document, written, design)
    suites = {"parity": maker.parity(), "repeat": maker.repeat()}
    if not design.why_no_resume:
        suites["resume"] = maker.resume()
    everywhere = {check.get("name") for suite in suites.values() for check in suite["checks"]}
    for part, suite in suites.items():
        if written.formerly:
            suite["formerly"] = [f"{old}_{part}" for old in written.formerly]
        if written.known_failures:
            own = {check.get("name") for check in suite["checks"]}
            suite["known_failures"] = [
                known
                for known in document.data["known_failures"]
                if known["check"] in own or (part == "parity" and known["check"] not in everywhere)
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
    if not written.run.command:
        raise document.error(("run",), "a battery needs the trainer's `command`")
    for section in ("matrix", "derive", "vars"):
        if taken := _OWN_NAMES & getattr(written, section).keys():
            raise document.error((section, min(taken)), "the battery uses this name itself")
    pieces = {n * design.accumulation for n in [1, *design.ranks]}
    divisors = pieces if flags.micro_batch else design.ranks if flags.rank_batch else []
    if wrong := [n for n in sorted(divisors) if battery.batch % n]:
        raise document.error(
            ("battery", "batch"), f"should divide by {wrong[0]}, as the flag sets one rank's share"
        )
    if battery.batch < max(pieces):
        raise document.error(
            ("battery", "batch"), f"is too small for {max(pieces)} micro-batches over all ranks"
        )
    if battery.train_rows and battery.train_rows < battery.batch:
        raise document.error(("battery", "train_rows"), "is less than one batch")


class _Maker:
    def __init__(self, document: Document, written: BatteryFile, design: Design) -> None:
        self.design, self.written = design, written
        self.data = {
            key: value for key, value in document.data.items() if key != "battery" and value is not None
        }

    def parity(self) -> Data:
        design = self.design
        suite = self._suite(
            "Any number of ranks and micro-batches trains and evaluates like one process",
            {"num_ranks": [1, *design.ranks], "accumulation": sorted({1, design.accumulation})},
            self._stage(MAIN_STAGE, design.steps),
            self._counted(design.steps),
        )
        suite["derive"]["uneven_shards"] = f"{{{{ num_ranks in {design.uneven_ranks} }}}}"
        own = {key: self.data[key] for key in ("export",) if key in self.data}
        checks = [*self.data.get("checks", []), *parity_checks(design, MAIN_STAGE)]
        return (
            suite
            | own
            | {"checks": checks, "not_covered": [*self.written.not_covered, *design.not_covered()]}
        )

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
            self._stage(MAIN_STAGE, "{{ run_steps }}"),
            self._counted("{{ run_steps }}"),
        )
        suite["repeats"] = max(2, self.written.repeats)
        suite["exclude"] = [*suite.get("exclude", []), f"{{{{ repeat > 1 and run_steps > {design.steps} }}}}"]
        return suite | {"checks": repeat_checks(design, MAIN_STAGE)}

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
        return suite | {"checks": resume_checks(design)}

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

    def _stage(self, stage: str, steps: int | str, **own: int | str) -> Data:
        battery, run = self.design.battery, self.data["run"]
        values: Data = {
            "batch": battery.batch,
            "rank_batch": f"{{{{ {battery.batch} // num_ranks }}}}",
            "micro_batch": f"{{{{ {battery.batch} // num_ranks // accumulation }}}}",
            "accumulation": "{{ accumulation }}",
            "global_accumulation": "{{ accumulation * num_ranks }}",
            "seed": battery.seed,
            "steps": steps,
            "stop": steps,
        } | own
        command = run["command"] if isinstance(run["command"], list) else [run["command"]]
        flags = [
            word.replace("{step}", str(self.design.resume_step)).replace("{}", str(value))
            for name, value in values.items()
            for word in getattr(battery.flags, name) or []
        ]
        env = {"env": run["env"]} if "{stage}" in str(run.get("env")) else {}
        return {key: _in_stage(value, stage) for key, value in {"command": [*command, *flags], **env}.items()}

    def _counted(self, steps: int | str) -> list[Data]:
        """The loss once more, under a name of its own: `expect` on a whole format would bind every metric."""
        loss = self.design.battery.logs.loss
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


def _in_stage(value: Any, stage: str) -> Any:
    if isinstance(value, dict):
        return {key: _in_stage(item, stage) for key, item in value.items()}
    if isinstance(value, list):
        return [_in_stage(item, stage) for item in value]
    return value.replace("{stage}", stage) if isinstance(value, str) else value
