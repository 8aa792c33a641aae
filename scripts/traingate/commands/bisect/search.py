"""The search itself. It checks both ends before, and its answer after."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from traingate.commands.bisect.target import Outcome
from traingate.commands.bisect.trial import Trial
from traingate.errors import UserError
from traingate.records.git import GIT, environment, git, title


def search(trial: Trial, good: str, bad: str) -> str | None:
    """The first bad commit, or None after saying why there is no sure one."""
    trial = _with_sound_ends(trial, good, bad)
    tree = trial.tree
    git(tree, "bisect", "start", bad, good, "--")
    if len(_suspects(tree)) > 1:
        probe = [sys.executable, "-P", "-m", "traingate.commands.bisect.trial", str(trial.save())]
        # In a group of its own, so that stopping us stops the probe too, and not only git.
        command = [*GIT, "bisect", "run", *probe]
        with subprocess.Popen(
            command,
            cwd=tree,
            env=environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            process_group=0,
        ) as process:
            try:
                process.communicate()
            except BaseException:
                os.killpg(process.pid, signal.SIGTERM)
                process.communicate()
                raise
    culprit, *others = _suspects(tree)
    if others:
        listed = "".join(f"\n  {title(tree, commit)}" for commit in [culprit, *others][:20])
        print(
            f"Not every commit could be judged. The first bad one is among these {len(others) + 1}:{listed}"
        )
        return None
    # One chance failure or pass sends a bisection the wrong way for good.
    expected: dict[str, Outcome] = {culprit: "bad"}
    expected |= dict.fromkeys(git(tree, "rev-parse", f"{culprit}^@").split()[:1], "good")
    for commit, wanted in expected.items():
        if (found := _try(trial, commit)) != wanted:
            print(f"No commit can be named: {title(tree, commit)} should be {wanted}, and is now {found}.")
            return None
    return culprit


def _with_sound_ends(trial: Trial, good: str, bad: str) -> Trial:
    """Today's suite is the steadier test, but it may hold the fault, or not suit old code."""
    differs = False
    for commit in (good, bad):
        git(trial.tree, "checkout", "--quiet", "--detach", commit)
        own = {path: Path(path).read_text(errors="replace") for path in trial.overlay if Path(path).is_file()}
        differs |= len(own) == len(trial.overlay) and own != trial.overlay
    for candidate in [trial, replace(trial, overlay={})] if differs else [trial]:
        if candidate is not trial:
            print("Trying each commit's own suite in place of today's.", file=sys.stderr)
        if (at_bad := _try(candidate, bad)) != "bad":
            problem = f"BAD {'passes' if at_bad == 'good' else 'could not be judged'}"
        elif (at_good := _try(candidate, good)) != "good":
            problem = f"GOOD {'fails too' if at_good == 'bad' else 'could not be judged'}"
        else:
            return candidate
    raise UserError(
        f"{problem}, so there is nothing to bisect. The cause may be the cluster or an uncommitted change. "
        "Or the suite does not run the work tree's code: it must reach that from suite_dir or through the "
        "site's `executable`, and --build-command must build it"
    )


def _try(trial: Trial, commit: str) -> Outcome:
    git(trial.tree, "checkout", "--quiet", "--detach", commit)
    outcome, why = trial.run()
    print(f"{outcome:4}  {title(trial.tree, commit)}: {why}", file=sys.stderr, flush=True)
    return outcome


def _suspects(tree: Path) -> list[str]:
    return git(
        tree, "rev-list", "--topo-order", "refs/bisect/bad", "--not", "--glob=refs/bisect/good-*"
    ).split()
