"""A suite's cases: each cell's values, job and metric sources, or its reason to be skipped."""

import os
import sys
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, cast

from traingate.config.load_site import LoadedSite
from traingate.config.load_suite import LoadedSuite, merge_variables
from traingate.config.settings import Settings
from traingate.config.site import Variant
from traingate.config.suite import Metric, Prepare
from traingate.config.templates import Template, TemplatedSection
from traingate.errors import UserError
from traingate.plan.job import JobMaker
from traingate.plan.matrix import REPEAT, VARIANT, Condition, axes_of, cells, structured_values
from traingate.plan.preparations import Preparations
from traingate.plan.programs import Programs
from traingate.plan.run_section import RunSection
from traingate.records.plan import PlannedCase
from traingate.records.series import Source
from traingate.records.summary import Params, describe


@dataclass
class Surroundings:
    """What all suites of a call share."""

    settings: Settings
    site: LoadedSite
    folder: str
    max_ranks: int
    programs: Programs
    preparations: Preparations


@dataclass
class ExpandedCase:
    planned: PlannedCase
    context: dict[str, Any]


class Expansion:
    def __init__(self, suite: LoadedSuite, around: Surroundings, will_run: bool = True) -> None:
        """`will_run` is false for another tier or site, whose files need not exist here."""
        self.suite, self.around = suite, around
        document, data = suite.document, suite.document.data
        self.names = Template(document, (), {k: v for k, v in data.items() if k not in _LITERAL}).names
        own = {*suite.model.matrix, *suite.model.derive, *suite.model.vars, *around.site.model.vars}
        self.uses_executable = "executable" in self.names - own
        by_variant = {name for v in around.site.model.variants.values() if v for name in v.vars}
        varies = self.uses_executable or self.names & (by_variant | ({VARIANT} - own))
        self.axes = axes_of(suite, list(around.site.model.variants) if varies else [])
        self.settable = {*self.names, *self.axes, *suite.written_vars, *suite.written_derive}
        self.skip = self._suite_skip()
        self._will_run = will_run and not self.skip

        maker = JobMaker(
            document, str(suite.file.parent), around.settings.trainer_args, around.programs, self._will_run
        )
        self._run = RunSection(suite, maker, around.preparations)
        self._structured = structured_values(suite)
        self._derive = {k: Template(document, ("derive", k), v) for k, v in suite.model.derive.items()}
        self._metrics = [
            TemplatedSection(Metric, document, ("metrics", index), metric)
            for index, metric in enumerate(data.get("metrics") or [{}])
        ]
        self._exclude = [
            Condition(suite, self.axes, ("exclude", index), written)
            for index, written in enumerate(suite.model.exclude)
        ]
        self._skips = [
            (Condition(suite, self.axes, ("skip", index, "where"), skip.where), skip.reason)
            for index, skip in enumerate(suite.model.skip)
        ]
        self._bases: dict[str | None, tuple[dict[str, Any], str]] = {}
        if clash := set(self._derive) & set(self.axes):
            raise document.error(("derive", clash.pop()), "an axis has the same name")
        if "prepared" in own:
            raise document.error((), "the name `prepared` is kept for the folders of `prepare`")

    def cases(self) -> list[ExpandedCase]:
        cases = [case for case_id, params in cells(self.axes) if (case := self._case(case_id, params))]
        if not cases:
            raise self.suite.document.error(("exclude",), "every case is excluded, so nothing would run")
        return cases

    def _suite_skip(self) -> str:
        when, tier, site = self.suite.model.when, self.around.settings.tier, self.around.site.name
        if site in when.not_sites or (when.sites is not None and site not in when.sites):
            only = f"; it runs on {', '.join(when.sites)}" if when.sites else ""
            return f"{_UNSUPPORTED} {site}{only}"
        if when.tiers is not None and tier not in when.tiers:
            return f"not in the tier {tier}; its tiers are: {', '.join(when.tiers)}"
        if when.opt_in and not self.suite.named:
            return _OPT_IN
        return ""

    def _base(self, variant: str | None) -> tuple[dict[str, Any], str]:
        """What templates see besides the cell, and the reason to skip this variant."""
        if variant not in self._bases:
            suite, site = self.suite, self.around.site
            layers = (site.model.vars, variant_of(site, variant).vars, suite.written_vars, suite.model.vars)
            context: dict[str, Any] = {
                "site": site.name,
                "tier": suite.tier,
                "suite_dir": str(suite.file.parent),
                "python": sys.executable,
                "max_ranks": self.around.max_ranks,
                REPEAT: 1,
                **merge_variables(suite.document, *layers),
                "prepared": {},
            }
            skip = ""
            if self.uses_executable:
                context["executable"], skip = find_executable(site, variant, suite.name, self._will_run)
            self._bases[variant] = context, skip
        return self._bases[variant]

    def _case(self, case_id: str, params: Params) -> ExpandedCase | None:
        implicit = VARIANT in params and VARIANT not in self.suite.model.matrix
        variant = str(params[VARIANT]) if implicit else None
        base, lacking = self._base(variant)
        inside = f"cases/{self.suite.name}/{case_id}"
        folder = f"{self.around.folder}/{inside}"
        context = {**base, "case_dir": f"{folder}/work", **params}
        context |= {axis: values.get(params[axis], params[axis]) for axis, values in self._structured.items()}
        context["case_dir_in"] = partial(
            _earlier_folder, self.around.settings.results, inside, self._will_run
        )
        excused = self.skip or (lacking if is_optional(self.around.site, variant) else "")
        planned = PlannedCase(id=case_id, params=params, derived={}, skip=excused, job=None, sources=[])
        ranks = 0
        try:
            if not (ranks := self._fill(context, planned)):
                return None
            job = planned["job"] = self._run.job(context, ranks, folder, context["prepared"])
            planned["sources"] = [_source(metric.resolve(context)) for metric in self._metrics]
            ranks = job["ranks"]
            planned["skip"] = excused or self._declared_skip(context)
        except UserError as error:
            # A case that cannot run here may well lack the variables that its templates use.
            declared = self._declared_skip(context) if ranks and not lacking else ""
            if not (declared or lacking or self.skip.startswith((_UNSUPPORTED, _OPT_IN))):
                place = f"\n  in the case {describe(params)}" if params else ""
                raise UserError(f"{error}{place}") from None
            planned["job"], planned["skip"] = None, excused or declared
        if not planned["skip"] and (obstacle := self._obstacle(lacking, ranks)):
            planned["skip"], planned["undeclared"] = obstacle, True
        return ExpandedCase(planned, context)

    def _declared_skip(self, context: dict[str, Any]) -> str:
        if self.skip.startswith((_UNSUPPORTED, _OPT_IN)):
            return ""
        return next((reason for where, reason in self._skips if where.holds(context)), "")

    def _obstacle(self, lacking: str, ranks: int) -> str:
        if lacking:
            return f"{lacking}; to skip it there, give the suite `when: {{sites: […]}}`"
        if ranks <= self.around.max_ranks:
            return ""
        return (
            f"needs {ranks} ranks, and site {self.around.site.name} allows {self.around.max_ranks}; raise "
            'max_ranks, or give the suite `skip: [{where: "{{ ranks > max_ranks }}", reason: too large}]`'
        )

    def _fill(self, context: dict[str, Any], planned: PlannedCase) -> int:
        """Adds derived values. Gives the ranks, or 0 if excluded (early, to shield a division by zero)."""
        early = [c for c in self._exclude if c.template.names.union(c.wanted) <= context.keys()]
        if any(condition.holds(context) for condition in early):
            return 0
        if not context["prepared"]:
            self._prepare(context)
        for name, template in self._derive.items():
            if "ranks" in template.names and "ranks" not in context:
                context["ranks"] = self._run.ranks(context)
            context[name] = value = template.render(context)
            if isinstance(value, str | int | float | None) and value == value:
                planned["derived"][name] = value
        late = [condition for condition in self._exclude if condition not in early]
        if any(c.holds(context) for c in late if "ranks" not in c.template.names.union(c.wanted)):
            return 0
        ranks = self._run.ranks(context)
        context.setdefault("ranks", ranks)
        return 0 if any(condition.holds(context) for condition in late) else ranks

    def _prepare(self, context: dict[str, Any]) -> None:
        shared = {name: value for name, value in context.items() if name not in {*self.axes, "case_dir"}}
        for name in self.suite.model.prepare:
            written = self.suite.document.data["prepare"][name]
            step = TemplatedSection(Prepare, self.suite.document, ("prepare", name), written).resolve(shared)
            if not step["command"]:
                raise self.suite.document.error(("prepare", name), "the command is empty")
            context["prepared"][name] = self.around.preparations.data(name, step, self.suite)


_LITERAL = {"description", "matrix", "vars", "known_failures", "not_covered", "tolerate"}
_OPT_IN = "opt-in only: it runs when it is named"
_UNSUPPORTED = "not supported on the site"


def _source(metric: dict[str, Any]) -> Source:
    expect = {what: count for what, count in metric["expect"].items() if count}
    return cast(Source, {**metric, "expect": expect})


def _earlier_folder(results: str, inside: str, must_exist: bool, build: object) -> str:
    folder = os.path.realpath(os.path.join(results, str(build), inside, "work"))
    if must_exist and not os.path.isdir(folder):
        raise UserError(f"the build {build} has no folder for this case: {folder}")
    return folder


def variant_of(site: LoadedSite, name: str | None) -> Variant:
    return (site.model.variants[name] if name else None) or Variant()


def is_optional(site: LoadedSite, variant_name: str | None) -> bool:
    return variant_of(site, variant_name).optional or site.model.optional


def find_executable(site: LoadedSite, variant_name: str | None, suite: str, needed: bool) -> tuple[str, str]:
    """Its path, and why it is lacking. An absent file means a failed compile, which is no skip."""
    variant = variant_of(site, variant_name)
    declared = site.model.executable if variant.executable is None else variant.executable
    if isinstance(declared, dict):
        declared = next((path for glob, path in declared.items() if fnmatchcase(suite, glob)), None)
    owner = f"site {site.name}" + (f", variant {variant_name}," if variant_name else "")
    if not declared or site.file is None:
        return "", f"{owner} declares no executable for this suite"
    path = os.path.normpath(site.file.parent / os.path.expandvars(os.path.expanduser(declared)))
    if os.path.isfile(path) or not needed:
        return path, ""
    if is_optional(site, variant_name):
        return path, f"the optional executable {path} is absent"
    key = ("executable",) if variant.executable is None else ("variants", str(variant_name), "executable")
    raise site.document.error(key, f"{path} is absent; if that is no failed compile, set `optional: true`")
