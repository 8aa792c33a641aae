"""Every check that a suite will be judged by, named and resolved before any job starts."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from pydantic_core import to_jsonable_python

from traingate import plugins
from traingate.checks.check import Group
from traingate.config.any_check import PLANNED_ONLY
from traingate.config.load_site import NO_LIMIT, LoadedSite, known_sites
from traingate.config.load_suite import LoadedSuite
from traingate.config.templates import TemplatedSection
from traingate.config.yaml_file import KeyPath
from traingate.errors import UserError, did_you_mean
from traingate.plan.cases import ExpandedCase, Expansion
from traingate.plan.job import MAIN_STAGE
from traingate.plan.matrix import Axes, Condition
from traingate.plan.pairing import Pairing
from traingate.plan.suites import STANDARD_TIERS, load_suites
from traingate.records.plan import EVIDENCE, PlannedCase, PlannedCheck, check_names
from traingate.records.series import MEASURED_BY_RUNNER
from traingate.records.summary import as_text, describe


def plan_checks(expansion: Expansion, cases: list[ExpandedCase]) -> list[PlannedCheck]:
    suite, axes = expansion.suite, expansion.axes
    names = _names(suite)
    _validate_references(suite, axes, names)
    pairing, elsewhere = Pairing(suite, axes, cases), _Elsewhere(expansion)
    planned: list[PlannedCheck] = []
    for index, (check, name) in enumerate(zip(suite.model.checks, names, strict=True)):
        if found := list(_instances(pairing, index, name)):
            planned += found
            continue
        empty = PlannedCheck(name=name, kind=check.kind, params={}, cases=[], skip=expansion.skip, options={})
        if not empty["skip"] and (place := elsewhere.judging(name)):
            empty["skip"] = f"its `where` selects cases only {place}"
        elif not empty["skip"]:
            empty["skip"], empty["undeclared"] = (
                "its `where` leaves no case, in any tier or on any site",
                True,
            )
        planned.append(empty)
    planned += _unread_expectations(suite, cases)
    return planned + list(_unnoticed_cases(planned, cases))


def _groups(pairing: Pairing, index: int) -> list[Group]:
    suite, path = pairing.suite, ("checks", index)
    where = Condition(
        suite, pairing.axes, (*path, "where"), suite.document.data["checks"][index].get("where")
    )
    pairing.path = path
    pairing.chosen = [case for case in pairing.cases if not case.planned["job"] or where.holds(case.context)]
    try:
        groups: list[Group] = suite.model.checks[index].groups(pairing)
    except Exception as error:
        if not isinstance(error, UserError) and (blame := plugins.blame(error)):
            raise suite.document.error(path, blame) from None
        raise
    if not groups:
        _refuse_misspelt_values(suite, where, pairing.cases)
    return groups


def _instances(pairing: Pairing, index: int, name: str) -> Iterator[PlannedCheck]:
    check, document = pairing.suite.model.checks[index], pairing.suite.document
    written = {key: value for key, value in document.data["checks"][index].items() if key != "where"}
    section = TemplatedSection(type(check), document, ("checks", index), written)
    by_id = {case.planned["id"]: case for case in pairing.cases}
    for group in _groups(pairing, index):
        cases = [by_id[case_id] for case_id in group.ids]
        wanted = [case for case in cases if not case.planned["skip"] or case.planned.get("undeclared")]
        is_wanted = len(wanted) >= group.fewest
        members = wanted if is_wanted else cases
        skip = _why_skipped(members) or ("" if is_wanted else "the cases to compare with are excluded")
        options = section.resolve(members[0].context) if members[0].planned["job"] else {}
        planned = PlannedCheck(
            name=name,
            kind=check.kind,
            params=group.params,
            cases=[case.planned["id"] for case in members],
            skip=skip,
            options=to_jsonable_python(options),
        )
        if skip and is_wanted:
            planned["undeclared"] = True
        yield planned


def _unnoticed_cases(checks: list[PlannedCheck], cases: list[ExpandedCase]) -> Iterator[PlannedCheck]:
    """A case that cannot run shows in its checks. One that has none gets a result of its own."""
    noticed = {case for check in checks if check.get("undeclared") for case in check["cases"]}
    for case in cases:
        if case.planned.get("undeclared") and case.planned["id"] not in noticed:
            yield _of_case(EVIDENCE, case.planned, {})


def _of_case(name: str, case: PlannedCase, options: dict[str, Any]) -> PlannedCheck:
    planned = PlannedCheck(
        name=name,
        kind=PLANNED_ONLY,
        params=case["params"],
        cases=[case["id"]],
        skip=case["skip"],
        options=options,
    )
    if case.get("undeclared"):
        planned["undeclared"] = True
    return planned


class _Elsewhere:
    """The suite in its other tiers, on the other sites, and with each of its switches turned."""

    def __init__(self, here: Expansion) -> None:
        self.here = here
        self._pairings: dict[str, Pairing | None] = {}

    def judging(self, name: str) -> str:
        """One of those in which this check has a case, or nothing."""
        for place, (site, tier, overrides) in self._places.items():
            with suppress(UserError):  # It is refused there, and so judges nothing.
                if place not in self._pairings:
                    self._pairings[place] = None
                    self._pairings[place] = self._pairing(site, tier, overrides)
                pairing = self._pairings[place]
                if (
                    pairing
                    and name in (names := _names(pairing.suite))
                    and _groups(pairing, names.index(name))
                ):
                    return place
        return ""

    @cached_property
    def _places(self) -> dict[str, tuple[LoadedSite, str, dict[str, Any]]]:
        suite, site, settings = self.here.suite, self.here.around.site, self.here.around.settings
        places: dict[str, tuple[LoadedSite, str, dict[str, Any]]] = {}
        if settings.set:
            places["without --set"] = site, settings.tier, {}
        variables = site.model.vars | suite.model.vars
        tables = [table for table in (variables | suite.model.derive).values() if isinstance(table, dict)]
        for name, value in variables.items():
            # A word is a switch if a table of the suite has it as one of its keys.
            words = [key for table in tables if isinstance(value, str) and value in table for key in table]
            for other_value in [not value] if isinstance(value, bool) else words:
                turned = settings.set | {name: other_value}
                places[f"with --set {name}={as_text(other_value)}"] = site, settings.tier, turned
        for other in {own.name: own for own in [site, *known_sites([suite.file])]}.values():
            there = "" if other.name == site.name else f" on the site {other.name}"
            for tier in dict.fromkeys([settings.tier, *sorted(suite.tiers), *STANDARD_TIERS]):
                places[f"in the tier {tier}{there}"] = other, tier, {}
        return places

    def _pairing(self, site: LoadedSite, tier: str, overrides: dict[str, Any]) -> Pairing | None:
        own, around = self.here.suite, self.here.around
        settings = around.settings.model_copy(update={"tier": tier})
        around = replace(around, settings=settings, site=site, max_ranks=NO_LIMIT)
        for suite in load_suites({own.file: True}, site, tier, overrides):
            if suite.name == own.name and not (there := Expansion(suite, around, will_run=False)).skip:
                return Pairing(suite, there.axes, [case for case in there.cases() if case.planned["job"]])
        return None


def _refuse_misspelt_values(suite: LoadedSuite, where: Condition, cases: list[ExpandedCase]) -> None:
    """Another tier may give a derived value that this one lacks, so only a near miss is refused."""
    for name, wanted in where.wanted.items():
        found = {value for case in cases if isinstance(value := case.planned["derived"].get(name), str)}
        for value in set(wanted) - found:
            if isinstance(value, str) and (hint := did_you_mean(value, found)).endswith("?"):
                raise suite.document.error((*where.path, name), f"no case has the value {value}{hint}")


def _why_skipped(cases: list[ExpandedCase]) -> str:
    for case in cases:
        if reason := case.planned["skip"]:
            return reason if case is cases[0] else f"{describe(case.planned['params'])} is skipped: {reason}"
    return ""


def _names(suite: LoadedSuite) -> list[str]:
    checks = suite.model.checks
    names = check_names([{"name": c.name, "kind": c.kind, "metric": c.metric_named()} for c in checks])
    for index, name in enumerate(names):
        if name in names[:index]:
            raise suite.document.error(("checks", index, "name"), f"another check is named {name!r}")
    return names


def _validate_references(suite: LoadedSuite, axes: Axes, names: list[str]) -> None:
    model = suite.model

    def require(path: KeyPath, what: str, value: str | None, known: list[str]) -> None:
        if value is not None and value not in known and "{{" not in value + "".join(known):
            raise suite.document.error(path, f"no {what} {value!r}{did_you_mean(value, known)}")

    stages = list(model.run.stages or [MAIN_STAGE])
    metrics = [metric.rename.get(metric.name, metric.name) for metric in model.metrics if metric.name]
    metrics += [metric.name for metric in model.metrics if metric.name]
    all_named = bool(model.metrics) and all(metric.name for metric in model.metrics)
    for index, check in enumerate(model.checks):
        for key, stage in check.stages_named().items():
            require(("checks", index, key), "stage", stage, stages)
        if all_named:
            known = [*metrics, *MEASURED_BY_RUNNER]
            require(("checks", index, "metric"), "metric", check.metric_named(), known)
    for index, stage in enumerate(model.stops_early if isinstance(model.stops_early, list) else ()):
        require(("stops_early", index), "stage", stage, stages)
    for index, metric in enumerate(model.metrics):
        require(("metrics", index, "stage"), "stage", metric.stage, stages)
    for index, known_failure in enumerate(model.known_failures):
        require(("known_failures", index, "check"), "check", known_failure.check, names)
        Condition(suite, axes, ("known_failures", index, "where"), known_failure.where)
    for column in model.export.columns if model.export else ():
        Condition(suite, axes, ("export", "columns"), column)


def _unread_expectations(suite: LoadedSuite, cases: list[ExpandedCase]) -> Iterator[PlannedCheck]:
    """Every `expect` binds every check. One whose source no check is sure to read also gets a result."""
    model = suite.model
    last = list(model.run.stages or [MAIN_STAGE])[-1]
    read = {
        (metric, getattr(check, "straight", None) or getattr(check, "stage", None) or last)
        for check in model.checks
        if not check.where and (metric := check.metric_named()) and metric not in MEASURED_BY_RUNNER
    }
    names: Counter[str] = Counter()
    for index, source in enumerate(model.metrics):
        rivals = any(other is not source and other.stage == source.stage for other in model.metrics)
        is_read = any(
            (metric == source.name if source.name else not rivals) and source.stage in (None, stage)
            for metric, stage in read
        )
        if is_read or not source.expect.model_fields_set:
            continue
        name = "_".join(filter(None, ["expect", source.name, source.stage]))
        names[name] += 1
        options = {"metric": source.name, "stage": source.stage, "source": index}
        for case in cases:
            yield _of_case(name if names[name] == 1 else f"{name}_{names[name]}", case.planned, options)
