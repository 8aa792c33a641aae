"""Pairing weight files, and comparing each pair tensor by tensor."""

from pathlib import Path

from traingate.checks.evidence import Evidence
from traingate.checks.outcome import CannotJudge, FlawKind, Missing, Outcome, combine
from traingate.checks.tolerance import Tolerance

Side = tuple[Evidence, str | None]  # a case and its stage


def compare_ranks(glob: str, tolerance: Tolerance, side: Side) -> Outcome:
    case, stage = side
    first, *others = paths = _files(glob, side)
    ranks = case.workers(stage)
    if len(paths) != ranks and (ranks > 1 or len(paths) < 2):
        raise CannotJudge(f"{glob} should match a file for each of {ranks} ranks, not {len(paths)}")
    if not others:
        raise CannotJudge(f"only one file matches {glob}: nothing to compare")
    label = case.name_of(first, stage)
    return combine([_compare(tolerance, side, path, first, label) for path in others])


def compare_sets(glob: str, tolerance: Tolerance, side: Side, other: Side, label: str) -> Outcome:
    """Files pair by name; or by rank, where a rank that the other side lacks takes its rank 0."""
    paths, references = _files(glob, side), _files(glob, other)
    per_rank = all(
        len(files) == case.workers(stage) for files, (case, stage) in ((paths, side), (references, other))
    )
    if not per_rank and _names(paths, side) != _names(references, other):
        raise CannotJudge(
            f"the files of {glob} cannot be paired: {', '.join(_names(paths, side)[:6])} against "
            f"{', '.join(_names(references, other)[:6])} of {label}"
        )
    outcomes = []
    for index in range(max(len(paths), len(references))):
        path, reference = (files[index if index < len(files) else 0] for files in (paths, references))
        outcomes.append(_compare(tolerance, side, path, reference, label))
    return combine(outcomes)


def _files(glob: str, side: Side) -> list[Path]:
    case, stage = side
    if not (found := case.matching(glob, stage)):
        raise Missing(f"no file matches {glob} in {case.stage(stage)['cwd']}")
    found.sort(key=lambda entry: entry[1] or 0)
    ranks = [rank for _, rank in found]
    if "{rank}" in glob and ranks != list(range(case.workers(stage))):
        listed = ", ".join(map(str, ranks[:12]))
        raise CannotJudge(f"{glob} should match once for each of {case.workers(stage)} ranks: {listed}")
    return [path for path, _ in found]


def _names(paths: list[Path], side: Side) -> list[str]:
    case, stage = side
    return [case.name_of(path, stage).replace(case.stage(stage)["name"], "{stage}") for path in paths]


def _compare(tolerance: Tolerance, side: Side, path: Path, reference: Path, label: str) -> Outcome:
    from traingate.weights import compare_files

    case, stage = side
    if path.samefile(reference):
        raise CannotJudge(f"{path} would be compared with itself")
    found = compare_files(
        path, reference, abs_tol=tolerance.abs_tol, rel_tol=tolerance.rel_tol, python=list(case.python)
    )
    message = f"{case.name_of(path, stage)} against {label}: {found.message}"
    shown: dict[FlawKind, bool] = {"nan": found.not_finite, "missing": found.missing}
    flaws = frozenset(kind for kind in shown if shown[kind])
    return Outcome("pass" if found.same else "fail", message, used=found.used, flaws=flaws)
