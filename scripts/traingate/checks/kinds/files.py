"""`files`: a glob matches as often as it should, with the right content."""

import json
from pathlib import Path
from typing import Any

from pydantic import Field

from traingate.checks.evidence import Evidence
from traingate.checks.expectations import lacks_ranks
from traingate.checks.keys import OnStage
from traingate.checks.outcome import CannotJudge, Outcome, lacking
from traingate.config.fields import Templated, Text, Whole
from traingate.records.text import decode

MAX_JSON_BYTES = 50_000_000


class Files(OnStage):
    """A glob matches as often as it should, with the right content."""

    kind = "files"
    glob: Text
    """Relative to the stage's working folder. It may hold {rank} and {stage}."""
    count: Templated[Whole] | None = None
    """How many files must match. By default at least one, or with {rank} one for each rank or node."""
    json_content: Templated[dict[str, Any]] = Field({}, alias="json")
    """Keys and values that every file must hold."""
    may_be_empty: bool = False
    """Allow files of 0 bytes, and folders that hold no data."""

    def judge(self, case: Evidence) -> Outcome:
        matches = case.matching(self.glob, self.stage)
        paths = [path for path, _ in matches]
        names = [case.name_of(path, self.stage) for path in paths]
        found = f"{self.glob} matches {len(paths)} file{'s' * (len(paths) != 1)}"
        if len(paths) != self.count if self.count is not None else not paths:
            listed = f" ({', '.join(names[:5])}{', …' * (len(names) > 5)})" if names else ""
            wanted = "at least 1" if self.count is None else self.count
            outcome = self.result(False, f"{found}{listed}; it should match {wanted}")
            return lacking(outcome) if len(paths) < (1 if self.count is None else self.count) else outcome
        ranks, workers = len({rank for _, rank in matches} - {None}), case.workers(self.stage)
        if self.count is None and lacks_ranks(ranks, workers, case.job):
            found += f", from {ranks} of {workers} ranks; if that is meant, declare `count: {len(paths)}`"
            return lacking(self.result(False, found))
        for name, path in zip(names, paths, strict=True):
            if not self.may_be_empty and _is_empty(path):
                return lacking(
                    self.result(False, f"{name} is empty; if that is meant, add `may_be_empty: true`")
                )
            if self.json_content and (difference := _difference(_read(path), self.json_content, "")):
                return self.result(False, f"{name}: {difference}")
        return self.result(True, found + (", with the right content" if self.json_content and paths else ""))


def _is_empty(path: Path) -> bool:
    files = path.rglob("*") if path.is_dir() else [path]
    return not any(file.is_file() and file.stat().st_size for file in files)


def _read(path: Path) -> Any:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise CannotJudge(f"{path} is larger than the limit of {MAX_JSON_BYTES:,} bytes")
    try:
        return json.loads(decode(path.read_bytes()))
    except (ValueError, RecursionError) as error:
        raise CannotJudge(f"{path} is not JSON: {error}") from None


def _difference(found: Any, wanted: Any, key: str) -> str:
    if isinstance(wanted, dict) and isinstance(found, dict):
        for name, value in wanted.items():
            inner = f"{key}.{name}".lstrip(".")
            if name not in found:
                return f"{inner} is missing"
            if difference := _difference(found[name], value, inner):
                return difference
        return ""
    if found == wanted and isinstance(found, bool) == isinstance(wanted, bool):
        return ""
    return f"{key or 'the content'} is {json.dumps(found):.80}; it should be {json.dumps(wanted):.80}"
