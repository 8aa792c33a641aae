"""What a check keeps of one build, to compare later builds with. Its content is the check's own affair.

ARCHIVE/builds/SITE/TIER/baselines/SUITE/CHECK/STARTED+BUILD+JUDGED+first.json, or +changed.json
"""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

from traingate.archive.layout import names_in, safe_name, stamp, tier_folder, unique_suffix
from traingate.archive.matching import cell
from traingate.archive.news import check_outcome
from traingate.archive.reading import read_file
from traingate.archive.restarts import read_restarts
from traingate.errors import UserError
from traingate.records.files import write_json
from traingate.records.summary import CheckResult, Params, SuiteResult, Summary, describe

# A check is skipped while it has no baseline. A pass never becomes the baseline, or drift could creep.
_ROLES = {"skip": "first", "fail": "changed"}


def store_baselines(archive: Path, summary: Summary) -> None:
    home = tier_folder(archive, summary["site"], summary["tier"])
    for suite in summary["suites"] if summary["complete"] else []:
        for check in suite["checks"]:
            if "baseline" in check and (role := _ROLES.get(check_outcome(check))):
                name = "+".join(
                    [stamp(summary["started"]), safe_name(summary["build"]), unique_suffix(), role]
                )
                folder = _folder(home, suite["name"], check["name"], check["params"])
                write_json(folder / f"{name}.json", {"baseline": check["baseline"]})


def read_baseline(
    archive: Path, site: str, tier: str, started: str, suites: list[str], check: str, params: Params
) -> tuple[str, dict[str, Any]] | None:
    """The build and baseline that were last accepted, or else the first. None if there never was one.

    `suites` holds today's name and the former ones. Only builds that began before `started` count.
    """
    now = stamp(started)
    files = [
        file for file in _files(tier_folder(archive, site, tier), suites, check, params) if file.name < now
    ]
    restarts = read_restarts(archive, site, tier, suites)
    accepted = [
        start for start, name, own in restarts if (name, own) == (check, cell(params)) and start < now
    ]
    if not files and not accepted:
        return None
    firsts = [file.name.partition("+")[0] for file in files if file.stem.endswith("+first")]
    wanted = max(accepted) if accepted else min(firsts, default=None)
    judgings = [file for file in files if file.name.partition("+")[0] == wanted]
    if not judgings:
        raise UserError(f"{archive}: the file with the baseline of {check} is missing")
    baseline = read_file(judgings[-1]).get("baseline")
    if not isinstance(baseline, dict):
        raise UserError(f"{judgings[-1]}: damaged, it holds no baseline")
    return unquote(judgings[-1].name.split("+")[1]), baseline


def require_baseline(archive: Path, build: Summary, suite: SuiteResult, check: CheckResult) -> None:
    home = tier_folder(archive, build["site"], build["tier"])
    files = _files(home, [suite["name"]], check["name"], check["params"])
    if not any(file.name.startswith(stamp(build["started"])) for file in files):
        raise UserError(
            f"{archive}: the build {build['build']} left no baseline of {check['name']} to accept"
        )


def _folder(home: Path, suite: str, check: str, params: Params) -> Path:
    return (
        home / "baselines" / safe_name(suite) / safe_name(f"{check} {describe(dict(sorted(params.items())))}")
    )


def _files(home: Path, suites: list[str], check: str, params: Params) -> list[Path]:
    """Oldest first."""
    folders = [_folder(home, suite, check, params) for suite in suites]
    files = [folder / name for folder in folders for name in names_in(folder) if name.count("+") == 3]
    return sorted(files, key=lambda file: file.name)
