"""A call that fails before it has a plan still leaves a red report and JUnit file under RESULTS/latest."""

import contextlib
import os
import socket
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from traingate.errors import UserError
from traingate.records.build_folder import is_build_id
from traingate.records.files import write_text
from traingate.records.redaction import redacted
from traingate.records.results_folder import (
    STARTUP_ERROR,
    drop_latest,
    is_free,
    open_build,
    point_latest_at,
    usable_results,
)
from traingate.records.summary import Summary
from traingate.workflow.claims import is_running, read_claims

FOLDER = "startup-failed"


@contextlib.contextmanager
def reporting_failure(given: Mapping[str, Any], only_looks: Callable[[], bool]) -> Iterator[None]:
    """`given` holds the call's own settings, which may be the very thing that is wrong."""
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        if not only_looks():
            report_failed_start(results_of(given), str(given.get("build") or ""), str(error))
        raise


def results_of(given: Mapping[str, Any]) -> Path:
    from traingate.config.load_settings import config_folder
    from traingate.config.yaml_file import read_yaml

    stored = None
    with contextlib.suppress(UserError):
        stored = read_yaml(config_folder() / "config.yaml").data.get("results")
    return usable_results(Path(os.path.expanduser(str(given.get("results") or stored or "results"))))


def report_failed_start(results: Path, build: str, message: str) -> None:
    """In the build's own folder if it is new. It gives up quietly: the first error is the one to show."""
    from traingate.report.junit import startup_failure_xml
    from traingate.workflow.publish import publish

    message = redacted(message)
    with contextlib.suppress(OSError, UserError):
        others = (claim for claim in read_claims(results) if claim["controller"][0] != os.getpid())
        running = {claim["build"] for claim in others if is_running(results, claim)}
        is_new = (
            is_build_id(build) and is_free(results / build) and not (results / build / "plan.json").exists()
        )
        folder = results / (build if is_new and build not in running else FOLDER)
        if not running:
            drop_latest(results)  # This much works on a full disk.
        open_build(folder)
        write_text(folder / STARTUP_ERROR, f"{message}\n")
        publish(_summary(folder.name, message), folder)
        write_text(folder / "junit.xml", startup_failure_xml(message))
        if not running:
            point_latest_at(folder)


def _summary(build: str, message: str) -> Summary:
    now = datetime.now(UTC).isoformat(timespec="microseconds")
    return Summary(
        build=build,
        verdict="error",
        reason=f"the build could not start: {message}",
        complete=False,
        site="unknown",
        tier="unknown",
        started=now,
        judged=now,
        user=os.environ.get("USER", ""),
        host=socket.gethostname(),
        commit=None,
        ci=None,
        packages={},
        not_archived="it did not start",
        suites=[],
    )
