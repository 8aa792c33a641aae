"""A battery's suites, as a user would write them."""

from typing import Any

from traingate.audit.folders import MAIN
from traingate.config.suite import Suite
from traingate.config.yaml_file import Document
from traingate.generate.battery_checks import parity_checks, repeat_checks, resume_checks
from traingate.generate.battery_design import Design
from traingate.generate.stages import named_for

Data = dict[str, Any]
DEFAULT_TIMEOUT = "10m"
COUNTED_LOSS = "loss_steps"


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
        return suite | {"checks": parity_checks(design, MAIN)}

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
        return suite | {"checks": repeat_checks(design, MAIN)}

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
