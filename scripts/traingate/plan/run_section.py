"""A suite's `run` section, rendered for one case after another."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from traingate.config.load_suite import LoadedSuite
from traingate.config.run import RunKeys, StageKeys
from traingate.config.templates import Context, TemplatedSection
from traingate.errors import UserError
from traingate.generate.stages import versus_ranks, with_reference
from traingate.plan.job import JobMaker
from traingate.plan.preparations import Preparations
from traingate.records.job import Job

_SOFTWARE = ("conda", "modules", "container")


class RunSection:
    def __init__(self, suite: LoadedSuite, maker: JobMaker, preparations: Preparations) -> None:
        self.suite, self.maker, self.preparations = suite, maker, preparations
        document, run = suite.document, suite.document.data["run"]
        named = "{{ ranks }}" if "ranks" in {*suite.model.matrix, *suite.model.derive} else None
        self._has_ranks = bool(run.get("ranks") or named)
        self._ranks = TemplatedSection(RunKeys, document, ("run",), {"ranks": run.get("ranks") or named})
        self._software = TemplatedSection(
            RunKeys, document, ("run",), {key: run.get(key) for key in _SOFTWARE}
        )
        self._rest = TemplatedSection(RunKeys, document, ("run",), run | {"ranks": None, "stages": None})
        self._stages = {
            name: (
                TemplatedSection(StageKeys, document, ("run", "stages", name), {"ranks": stage.get("ranks")}),
                TemplatedSection(StageKeys, document, ("run", "stages", name), stage | {"ranks": None}),
            )
            for name, stage in (run.get("stages") or {}).items()
        }

    def ranks(self, context: Context) -> int:
        return int(self._ranks.resolve(context)["ranks"] or 1)

    def job(self, context: dict[str, Any], ranks: int, folder: str, prepared: Mapping[str, str]) -> Job:
        """Sets the context's `python`, and its `ranks` where only stages or roles give them."""
        software, needs, conda = self._software.resolve(context), dict(prepared), None
        if software["conda"]:
            path = Path(os.path.normpath(self.suite.file.parent / os.path.expanduser(software["conda"])))
            conda = self._conda(path)
            if conda in self.preparations.by_folder:
                needs[path.name] = conda
        if context["python"] == sys.executable and any(software[key] for key in _SOFTWARE):
            context["python"] = f"{conda}/bin/python" if conda else "python"
        stages = {}
        for name, (own_ranks, rest) in self._stages.items():
            own = own_ranks.resolve(context)["ranks"]
            stages[name] = rest.resolve(context | {"ranks": own} if own else context) | {"ranks": own}
        run = self._rest.resolve(context) | {"stages": stages}
        if any(part["probe"] and part["probe"]["reference"] for part in (run, *stages.values())):
            if not run["command"] or stages:
                raise self.suite.document.error(("run",), "`probe.reference` needs a plain `command`")
            run = with_reference(run, self._rest.resolve(context | {"ranks": versus_ranks(run)}))
        job = self.maker.make(run, folder, ranks, conda, needs)
        if not self._has_ranks:
            context["ranks"] = job["ranks"]
        return job

    def _conda(self, path: Path) -> str:
        try:
            return self.preparations.conda(path)
        except UserError as error:
            if self.maker.will_run:
                raise self.suite.document.error(("run", "conda"), str(error)) from None
            return str(path)
