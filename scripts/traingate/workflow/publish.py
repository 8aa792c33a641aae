"""The report step: the files that people and CI read, the notification, and room for the next build."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

from traingate.archive.matching import left_out
from traingate.records.files import replacing, write_json, write_text
from traingate.records.plan import Plan
from traingate.records.redaction import Redactor
from traingate.records.results_folder import built_as, remove_build
from traingate.records.series import Series
from traingate.records.summary import Summary, as_text, without_drawings
from traingate.records.table import safe_cell
from traingate.report.index import write_index
from traingate.report.junit import junit_xml
from traingate.report.page import render_report
from traingate.report.text import markdown_summary, short_summary
from traingate.workflow.claims import read_claims

_SIGNS = ("plan.json", "startup_error.txt")
NOTIFY_SECONDS = 60


def publish(summary: Summary, folder: Path) -> None:
    write_json(folder / "summary.json", without_drawings(summary))
    write_text(folder / "summary.md", markdown_summary(summary))
    write_text(folder / "report.html", render_report(summary))
    write_text(folder / "junit.xml", junit_xml(summary))
    _write_errors(summary, folder / "errors.csv")
    write_index(folder.parent)


def _write_errors(summary: Summary, path: Path) -> None:
    """The probe's errors by tensor and update, which are too many for the summary."""
    checks = [(s["name"], check) for s in summary["suites"] for check in s["checks"] if "errors" in check]
    if not checks:
        path.unlink(missing_ok=True)
        return
    with replacing(path) as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["suite", "case", "check", "tensor", "update", "error", "tolerance"])
        for suite, check in checks:
            found = check["errors"]
            for tensor, errors, tolerances in zip(
                found["tensors"], found["error"], found["tolerance"], strict=True
            ):
                names = list(map(safe_cell, (suite, check["cases"][0], check["name"], tensor)))
                rows = zip(found["steps"], errors, tolerances, strict=True)
                table.writerows([*names, *row] for row in rows if row[1] is not None)


def write_metrics(plan: Plan) -> None:
    # The plan step publishes too, and needs no NumPy.
    from traingate.extract.listing import cell, series_text
    from traingate.workflow.extract_suite import read_metrics

    axes = list(dict.fromkeys(axis for suite in plan["suites"] for axis in suite["axes"]))
    fixed = ["suite", "case", "stage", "metric", "step", "rank", "instance", "value"]
    redactor = Redactor.of_plan(plan)
    with replacing(Path(plan["folder"], "metrics.csv")) as file:
        file.write(
            ",".join([*fixed, *(cell(f"matrix.{axis}" if axis in fixed else axis) for axis in axes)]) + "\n"
        )
        for suite in plan["suites"]:
            extracted = read_metrics(plan, suite)
            _hide_secrets(
                redactor, [found for one in extracted.values() for found in one["metrics"]["stages"].values()]
            )
            for case in (case for case in suite["cases"] if case["id"] in extracted):
                params = "".join(f",{cell(as_text(case['params'].get(axis, '')))}" for axis in axes)
                for stage, found in extracted[case["id"]]["metrics"]["stages"].items():
                    head = f"{cell(suite['name'])},{cell(case['id'])},{cell(stage)},"
                    for series in found:
                        file.writelines(series_text(series, head, params))


def _hide_secrets(redactor: Redactor, stages: list[list[Series]]) -> None:
    """A log can make a metric's name of anything."""
    names = list({series["metric"] for found in stages for series in found})
    shown = dict(zip(names, redactor.hide(names), strict=True))
    for series in (series for found in stages for series in found):
        series["metric"] = shown[series["metric"]]


def prune(plan: Plan) -> None:
    """Deletes the oldest build folders beyond `keep_builds`, and prepared data that is outdated."""
    _remove_outdated_data(plan)
    keep = plan["settings"]["keep_builds"]
    if not keep:
        return
    current = Path(plan["folder"])
    results = current.parent
    archive = Path(plan["settings"]["archive_dir"]).resolve()
    # A dead call's claim counts too: its jobs may still be writing.
    spared = {claim["build"] for claim in read_claims(results)} | {(results / "latest").resolve().name}
    builds = {folder: made for folder in results.iterdir() if folder != current and (made := _made(folder))}
    for folder in sorted(builds, key=lambda build: builds[build], reverse=True)[keep - 1 :]:
        if folder.name in spared or archive.is_relative_to(folder.resolve()):
            continue
        try:
            remove_build(folder)
        except OSError as error:
            print(f"traingate: warning: could not delete {folder}: {error}", file=sys.stderr)


def _remove_outdated_data(plan: Plan) -> None:
    """Else each commit would leave a copy. A folder's name ends in + and the state of its inputs."""
    if any(claim["build"] != plan["build"] for claim in read_claims(Path(plan["folder"]).parent)):
        return
    current = {Path(preparation["folder"]) for preparation in plan["preparations"]}
    for folder in current:
        stem, plus, _ = folder.name.partition("+")
        for ready in folder.parent.glob(f"{stem}+*.ready") if plus else ():
            if (old := ready.with_suffix("")) not in current:
                ready.unlink(missing_ok=True)
                shutil.rmtree(old, ignore_errors=True)


def _made(folder: Path) -> float | None:
    """When a build was last planned; None for anything else, such as a copy that someone keeps."""
    try:
        if folder.is_symlink() or built_as(folder) != folder.name:
            return None
        return next(((folder / sign).stat().st_mtime for sign in _SIGNS if (folder / sign).is_file()), None)
    except OSError:
        return None


def notify(plan: Plan, summary: Summary) -> None:
    """Of a changed verdict or a new failure. A first build is news unless it passes; a narrowed one never."""
    command = plan["settings"]["notify"]
    previous = summary["history"]["previous"] if "history" in summary else "pass"
    is_news = summary["verdict"] != previous or (
        "history" in summary and summary["history"].get("has_new_failure")
    )
    if not command or not is_news or any(map(left_out, summary["suites"])):
        return
    try:
        text = short_summary(summary).encode(errors="replace")
        subprocess.run(command, input=text, timeout=NOTIFY_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        print(f"traingate: warning: `notify` failed: {error}", file=sys.stderr)
