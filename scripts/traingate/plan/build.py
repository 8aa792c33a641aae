"""Settings in, plan out. Nothing is written, so a dry run leaves no trace."""

import getpass
import math
import os
import socket
import sys
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path

from traingate.config.load_site import load_site
from traingate.config.load_suite import find_suites
from traingate.config.overrides import name_set_by, spelled_out
from traingate.config.settings import Settings
from traingate.errors import UserError, did_you_mean
from traingate.plan import identity
from traingate.plan.cases import ExpandedCase, Expansion, Surroundings
from traingate.plan.checks import plan_checks
from traingate.plan.identity import detect_ci
from traingate.plan.job import plan_jobs
from traingate.plan.matrix import MAX_CASES, too_many
from traingate.plan.preparations import Preparations
from traingate.plan.programs import Programs
from traingate.plan.resuming import Resumption
from traingate.plan.selection import deselect, with_battery_files
from traingate.plan.suites import STANDARD_TIERS, load_suites
from traingate.plan.tracked import TrackedFiles, describe_origins
from traingate.records.assets import workflow_root
from traingate.records.plan import CaseKey, Plan, PlannedSuite
from traingate.records.redaction import refuse_secret_axes
from traingate.records.summary import NOT_SELECTED

Durations = Callable[[Path, str, str], Mapping[CaseKey, float]]


def make_plan(settings: Settings, durations: Durations = lambda archive, site, tier: {}) -> Plan:
    now, ci = datetime.now(UTC), detect_ci(os.environ)
    settings = with_battery_files(settings)
    build = identity.build_id(settings, ci, now)
    folder = Path(settings.results, build)
    if earlier := identity.earlier_plan(folder):
        settings = identity.resumed_settings(settings, earlier)
    elif settings.rerun_failed:
        raise UserError("--rerun-failed needs --build with an existing id, or latest")

    files = find_suites(settings.suites)
    site = load_site(settings.site, files)
    if earlier and earlier["site"] != site.name:
        raise UserError(
            f"the build {build} ran on the site {earlier['site']}, so it cannot resume on {site.name}"
        )
    loaded = load_suites(files, site, settings.tier, settings.set)
    programs = Programs(settings.results)
    tracked = TrackedFiles(settings, site)
    preparations = Preparations(settings.results, programs, tracked)
    max_ranks = settings.max_ranks or site.max_ranks
    around = Surroundings(settings, site, str(folder), max_ranks, programs, preparations)
    expansions = [Expansion(suite, around) for suite in loaded]
    _refuse_mistakes(settings, expansions)
    cases = {expansion.suite.name: expansion.cases() for expansion in expansions}
    _select(cases, settings.only, earlier)
    suites = [_planned_suite(expansion, cases[expansion.suite.name]) for expansion in expansions]

    needed = {
        path
        for suite in suites
        for case in suite["cases"]
        if case["job"] and not case["skip"]
        for path in case["job"]["needs"].values()
    }
    describe_origins(suites, loaded, programs, tracked, settings.plugins)
    commit = (ci and ci["commit"]) or identity.current_commit([next(iter(files)).parent, Path.cwd()])
    resumption = earlier and Resumption(earlier, suites, commit, settings.rerun_failed)
    seconds = durations(Path(settings.archive_dir), site.name, settings.tier)
    plan = Plan(
        build=build,
        folder=str(folder),
        call=f"{now:%Y%m%d-%H%M%S}-{os.urandom(4).hex()}",
        started=earlier["started"] if earlier else now.isoformat(timespec="microseconds"),
        site=site.name,
        tier=settings.tier,
        max_ranks=max_ranks,
        user=_user(),
        host=socket.gethostname(),
        commit=commit,
        ci=ci or (earlier["ci"] if earlier else None),
        profile=identity.profile_in(sys.argv) or (earlier.get("profile") if earlier else None),
        settings={
            **settings.model_dump(mode="json"),
            "set": spelled_out(settings.set),
            "suites": _as_entries(files),
            "site": str(site.file) if site.file and settings.site else settings.site,
        },
        preparations=[preparations.by_folder[path] for path in sorted(needed)],
        suites=suites,
        jobs=plan_jobs(suites, resumption.done if resumption else set(), seconds),
        notes=(resumption.notes() if resumption else _about_shipped_suites(files)) + unjudgeable(suites),
    )
    refuse_secret_axes(plan)
    return plan


def unjudgeable(suites: list[PlannedSuite]) -> list[str]:
    """A line for each suite that cannot pass, whatever its cases do."""
    lines = []
    for suite in suites:
        if found := [check for check in suite["checks"] if check.get("undeclared")]:
            more = f" and {len(found) - 1:,} more" if found[1:] else ""
            lines.append(f"{suite['name']}/{found[0]['name']}{more} cannot be judged: {found[0]['skip']}")
    return lines


def _about_shipped_suites(files: Iterable[Path]) -> list[str]:
    """In a folder with no suites, a pass would else be taken for one of that folder's trainer."""
    shipped = workflow_root() / "config"
    if Path.cwd() == shipped.parent or not all(file.is_relative_to(shipped) for file in files):
        return []
    return ["These are traingate's own example suites. To run yours, name its file, or use `traingate init`."]


def _refuse_mistakes(settings: Settings, expansions: list[Expansion]) -> None:
    """A mistyped tier or override would test something else, and pass."""
    total = 0
    for expansion in expansions:
        total += math.prod(map(len, expansion.axes.values()))
        if total > MAX_CASES:
            raise too_many(expansion.suite, total)
    tiers = set(STANDARD_TIERS).union(*(expansion.suite.tiers for expansion in expansions))
    if settings.tier not in tiers:
        raise UserError(f"no suite knows the tier {settings.tier!r}{did_you_mean(settings.tier, tiers)}")
    for key in _unused(settings, expansions):
        names = {name for expansion in expansions for name in expansion.settable}
        hint = did_you_mean(name_set_by(key), {*names, "run.timeout", "run.ranks", "repeats", "max_ranks"})
        raise UserError(f"--set {key}: no suite uses this name{hint}")


def _unused(settings: Settings, expansions: list[Expansion]) -> list[str]:
    names = {key: name for key in settings.set if (name := name_set_by(key))}
    return [key for key, name in names.items() if not any(name in e.settable for e in expansions)]


def _select(cases: Mapping[str, list[ExpandedCase]], only: list[str], earlier: Plan | None) -> None:
    before = earlier["suites"] if earlier else []
    ran = {(suite["name"], case["id"]) for suite in before for case in suite["cases"] if not case["skip"]}
    planned = [(suite, case.planned) for suite in cases for case in cases[suite]]
    for name, case in deselect(planned, only):
        if (name, case["id"]) not in ran:
            declared = "" if case.pop("undeclared", False) else case["skip"]
            case["skip"] = declared or NOT_SELECTED


def _planned_suite(expansion: Expansion, cases: list[ExpandedCase]) -> PlannedSuite:
    suite, model = expansion.suite, expansion.suite.model
    return PlannedSuite(
        name=suite.name,
        description=model.description,
        file=str(suite.file),
        formerly=model.formerly,
        axes=expansion.axes,
        settings=suite.document.data,
        skip=expansion.skip,
        from_battery=suite.name != suite.file.stem,
        unused_overrides=_unused(expansion.around.settings, [expansion]),
        not_covered=model.not_covered,
        stops_early=model.stops_early,
        tolerate=model.tolerate,
        known_failures=[known.model_dump(mode="json") for known in model.known_failures],
        export=model.export.model_dump(mode="json") if model.export else None,
        cases=[case.planned for case in cases],
        checks=plan_checks(expansion, cases),
    )


def _as_entries(files: Mapping[Path, bool]) -> list[str]:
    folders = {str(path.parent): None for path, named in files.items() if not named}
    return [*folders, *(str(path) for path, named in files.items() if named)]


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return str(os.getuid())
