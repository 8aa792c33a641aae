"""From the folders of an audit's stages to its subject. Only the first stage has to be sound."""

from pathlib import Path

from traingate.audit.fingerprints import Table
from traingate.audit.folders import RECORDED, REFERENCE, TWIN, probe_folder
from traingate.audit.reading import note, read_run
from traingate.audit.run import Run
from traingate.audit.subject import Subject
from traingate.errors import UserError

_WORDS = {RECORDED: "the run with dropout off", REFERENCE: "the one-process run", TWIN: "the twin run"}


def add_later_stages(subject: Subject, case_folder: Path) -> None:
    runs: dict[str, Run] = {}
    reasons = []
    for stage, words in _WORDS.items():
        folder = probe_folder(case_folder, stage)
        try:
            run = read_run(folder)
            if len(run.ranks) != (subject.ranks if stage == RECORDED else 1):
                raise UserError(f"it started {len(run.ranks)} ranks of its own")
            runs[stage] = run
            why = "it ended early" if run.updates < runs.get(RECORDED, run).updates else ""
        except UserError as error:
            why = str(error)
        if why := note(folder, "stopped") or why:
            reasons.append(f"{words} stopped: {why} (see logs/{stage}.rank0.log)")
    subject.recorded, subject.reference = runs.get(RECORDED), runs.get(REFERENCE)
    # If the replay fails, the last stage runs as one process on its own rows.
    subject.alone = subject.reference or runs.get(TWIN)
    subject.twin = runs.get(TWIN) if subject.reference else None
    if subject.recorded and subject.recorded.ended and subject.recorded.updates < subject.main.updates:
        reasons.append("the run with dropout off ended early, or its weights filled the 8 GB set aside")
    subject.resumed = next(filter(None, (_resumed(subject.main, run) for run in runs.values())), "")
    saved = [path for step in subject.main.steps for path in step.ranks[0].saved]
    if reasons and saved and not subject.resumed:
        reasons[0] += f"; it may have resumed from {saved[-1]}, which the first run wrote"
    subject.cut_short = reasons[0] if reasons else ""
    subject.no_reference = subject.resumed or subject.cut_short or "its steps are not those of the ranks"


def _holds(weights: Table, others: Table) -> bool:
    return all(key in weights and (weights[key] == one).all() for key, one in others.items())


def _resumed(first: Run, later: Run) -> str:
    saved = {path for rank in first.ranks for step in rank.steps for path in step.saved}
    before, start = first.steps[0].ranks[0], later.steps[0].ranks[0]
    paths = [path for path in start.loaded if path in saved or path not in before.loaded]
    trained = [step.whole("weights") for step in first.steps if step.whole("weights")]
    has_trained_weights = "share" not in start.record and any(
        _holds(later.initial, table) and not _holds(first.initial, table) for table in trained
    )
    if has_trained_weights or (start.counted or 0) > (before.counted or 0) or saved.intersection(paths):
        return f"a later run resumed from an earlier one's checkpoint{f' ({paths[0]})' if paths else ''}"
    return ""
