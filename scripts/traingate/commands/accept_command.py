"""Make a build's values the expected ones for its site, with no rerun, and show the diff.

It takes the `expected` checks that did not pass, or all of them if they all passed.
A failed `history` check takes this build's level for the usual one from now on.
"""

import argparse
import sys
from pathlib import Path

from traingate.archive.baselines import require_baseline
from traingate.archive.reading import find_build
from traingate.archive.restarts import record_restart
from traingate.commands.accept import choose, edits_for, refuse_shared_values
from traingate.config.load_settings import load_settings
from traingate.errors import UserError
from traingate.report.advice import REASON_TO_FILL_IN


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "build",
        nargs="?",
        default="latest",
        metavar="BUILD",
        help="an id or a summary.json (default: latest)",
    )
    parser.add_argument("--reason", required=True, metavar="TEXT", help="why the new values are right")
    parser.add_argument("--site", metavar="S", help="look only among this site's builds")
    parser.add_argument("--suite", metavar="NAME", help="accept only this suite")
    parser.add_argument("--check", metavar="NAME", help="accept only this check")
    parser.add_argument("-n", "--dry-run", action="store_true", help="show the diff and change nothing")
    parser.add_argument("--archive-dir", metavar="DIR")


def main(arguments: argparse.Namespace) -> int:
    if arguments.reason.strip() in ("", REASON_TO_FILL_IN):
        raise UserError("--reason should say why the new values are right")
    settings = load_settings({"archive_dir": arguments.archive_dir})
    archive = Path(settings.archive_dir)
    build = find_build(archive, arguments.build, arguments.site, Path(settings.results))
    picked = choose(build, arguments.suite, arguments.check)
    edits = edits_for(build, picked, arguments.reason)
    refuse_shared_values(archive, build, picked, edits)
    diff = "".join(edit.diff() for edit in edits)
    restarted = [chosen for chosen in picked if chosen.check["against"] != "stored"]
    for chosen in restarted:
        if chosen.check["against"] == "baseline":
            require_baseline(archive, build, chosen.suite, chosen.check)
    if not arguments.dry_run:
        for edit in edits:
            edit.write()
        for suite in {chosen.suite["name"] for chosen in restarted}:
            checks = [chosen.check for chosen in restarted if chosen.suite["name"] == suite]
            record_restart(archive, build, suite, checks, arguments.reason)
    print(diff, end="")
    for chosen in restarted:
        print(f"{chosen}: later builds are compared with this one", file=sys.stderr)
    verb = "Would accept" if arguments.dry_run else "Accepted"
    count = f"{len(picked)} check{'s' * (len(picked) > 1)}"
    print(f"{verb} {count} of the build {build['build']} (site {build['site']}).", file=sys.stderr)
    return 0
