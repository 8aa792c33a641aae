"""Find the commit that broke a check, through `git bisect run` in a separate work tree.

GOOD and BAD are build ids or git revisions. The failure comes from the build BAD, or else from the latest
failed build. Only its cheapest failing case and that case's reference are run, and nothing is archived.
Flags that traingate does not know go to Snakemake, such as --profile slurm; put GOOD and BAD before them.

  traingate bisect v1.2 HEAD --build-command 'make -j8'
"""

import argparse
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from traingate.archive.layout import list_builds, safe_name
from traingate.archive.reading import find_build, read_judging
from traingate.commands.bisect.aim import Aim, find_repository
from traingate.commands.bisect.search import search
from traingate.commands.bisect.target import cheapest_failure
from traingate.commands.bisect.trial import Trial
from traingate.commands.child import clean_up_on_termination
from traingate.commands.options import add_folders
from traingate.config.load_settings import load_settings
from traingate.errors import UserError
from traingate.records.build_folder import LATEST, load_plan
from traingate.records.git import commit_of, git, try_git, work_tree
from traingate.records.plan import Plan
from traingate.records.summary import Summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("good", metavar="GOOD")
    parser.add_argument("bad", metavar="BAD")
    parser.add_argument("--build-command", metavar="COMMAND", help="a shell command, run in the work tree")
    parser.add_argument("--suite", metavar="NAME", help="follow a failure of this suite")
    parser.add_argument(
        "--check", metavar="NAME", help="follow a failure of this check; `run` is a crash or hang"
    )
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for run")
    add_folders(parser)


def parse(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    arguments, others = parser.parse_known_args(argv)
    if others and not others[0].startswith("-"):
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    arguments.snakemake = others
    return arguments


def main(arguments: argparse.Namespace) -> int:
    settings = load_settings({"results": arguments.results, "archive_dir": arguments.archive_dir})
    results, archive = Path(settings.results), Path(settings.archive_dir)
    ends = [(name, _build(name, results, archive)) for name in (arguments.good, arguments.bad)]
    failed = ends[1][1] or _latest_failed(results, archive)
    target = cheapest_failure(failed, arguments.suite, arguments.check)
    file = next(suite["file"] for suite in failed["suites"] if suite["name"] == target.suite)
    repository = find_repository(Path(file), failed["commit"] or arguments.bad)
    good, bad = (_commit(repository, name, build) for name, build in ends)
    if good == bad or try_git(repository, "merge-base", "--is-ancestor", good, bad) is None:
        raise UserError(f"GOOD ({good[:12]}) should be an earlier commit on the way to BAD ({bad[:12]})")

    clean_up_on_termination()
    results.mkdir(parents=True, exist_ok=True)  # A cluster's nodes see this folder, unlike /tmp.
    scratch = Path(tempfile.mkdtemp(prefix=".bisect-", dir=results))
    aim = Aim(failed, target, repository, scratch)
    aim.link_the_past(archive)
    words = aim.run_arguments(_plan(failed, results), arguments.set, arguments.snakemake)
    trial = Trial(str(repository), str(scratch), target, arguments.build_command, words, aim.todays_files())
    print(f"Following {target}, of the build {failed['build']}. Logs: {scratch}", file=sys.stderr)
    with work_tree(repository, trial.tree, bad):
        culprit = search(trial, good, bad)
    if culprit is None:
        return 1
    shutil.rmtree(scratch, ignore_errors=True)
    print(f"The first bad commit is {git(repository, 'show', '-s', '--format=%H%n%an, %as: %s', culprit)}")
    return 0


def _build(name: str, results: Path, archive: Path) -> Summary | None:
    if "/" not in name and (summary := results / name / "summary.json").is_file():
        return read_judging(summary)
    known = name == LATEST or any(build.name == safe_name(name) for build in list_builds(archive))
    return find_build(archive, name, results=results) if known or name.endswith(".json") else None


def _latest_failed(results: Path, archive: Path) -> Summary:
    files = [results / LATEST / "summary.json"]
    files += [build.judgings[0] for build in list_builds(archive) if build.verdict in ("fail", "error")]
    for file in files:
        with suppress(UserError):
            if (build := read_judging(file))["verdict"] in ("fail", "error"):
                return build
    raise UserError("no build has failed, so there is no failure to follow; run the suite at BAD first")


def _commit(repository: Path, name: str, build: Summary | None) -> str:
    if build and not build["commit"]:
        raise UserError(f"the build {name} recorded no commit; give a git revision")
    revision = (build and build["commit"]) or name
    if not (commit := commit_of(repository, revision)):
        raise UserError(f"{revision!r} is neither a build nor a commit of {repository}")
    return commit


def _plan(build: Summary, results: Path) -> Plan | None:
    with suppress(UserError):
        if (plan := load_plan(results / build["build"]))["started"] == build["started"]:
            return plan
    return None
