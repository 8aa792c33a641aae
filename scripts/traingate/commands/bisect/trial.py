"""Trying the commit that the work tree is at: build it, run the failing cases, read the outcome."""

import json
import os
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path

from traingate.archive.layout import unique_suffix
from traingate.archive.reading import read_judging
from traingate.commands.bisect.target import Outcome, Target, outcome
from traingate.commands.child import TRIAL_RUN, call, clean_up_on_termination
from traingate.errors import UserError
from traingate.records.files import write_text
from traingate.records.git import clean, environment, git, title, try_git
from traingate.records.summary import Summary

STATUS = {"good": 0, "bad": 1, "skip": 125}
ABORT = 255  # Git would take Python's own 1 for a bad commit.


@dataclass
class Trial:
    repository: str
    scratch: str  # holds tree/, results/, past/ (earlier builds, for history checks) and the logs
    target: Target
    build_command: str | None
    run_arguments: list[str]  # the suite, site, tier and overrides, aimed at the work tree
    overlay: dict[str, str]  # files to write into the work tree: path -> text

    @property
    def tree(self) -> Path:
        return Path(self.scratch, "tree")

    def run(self) -> tuple[Outcome, str]:
        name = f"{git(self.tree, 'rev-parse', '--short=12', 'HEAD')}-{unique_suffix()[-6:]}"
        log = Path(self.scratch, f"{name}.log")
        try:
            if self.build_command and self._call(["sh", "-c", self.build_command], self.tree, log):
                return "skip", f"it does not build; see {log}"
            for path, text in self.overlay.items():
                write_text(path, text)
            return self._judge(name, log)
        finally:
            clean(self.tree)

    def _judge(self, name: str, log: Path) -> tuple[Outcome, str]:
        results = Path(self.scratch, "results")
        command = [
            *TRIAL_RUN,
            f"--build={name}",
            f"--results={results}",
            f"--archive-dir={self.scratch}/past",
        ]
        command += [f"--only={self.target.suite}/{case}" for case in self.target.cases]
        self._call([*command, *self.run_arguments], Path.cwd(), log)
        if not (results / name / "summary.json").exists():
            last = log.read_text(errors="replace").strip().rpartition("\n")[2]
            return "skip", f"it did not run ({last}); see {log}"
        build = read_judging(results / name / "summary.json")
        self._refuse_the_checkouts_code(build)
        return outcome(self.target, build)

    def _call(self, command: list[str], folder: Path, log: Path) -> int:
        with log.open("ab") as output:
            return call(command, folder, output, environment())

    def _refuse_the_checkouts_code(self, build: Summary) -> None:
        cases = (case for suite in build["suites"] for case in suite["cases"] if case["status"] != "skipped")
        for path in {path for case in cases for path in case["programs"]}:
            outside = not Path(path).is_relative_to(self.scratch)
            if outside and try_git(Path(self.repository), "ls-files", "--", f":(literal){path}"):
                raise UserError(f"the suite runs {path}, not the work tree's copy; reach it from suite_dir")

    def save(self) -> Path:
        path = Path(self.scratch, "trial.json")
        write_text(path, json.dumps({**vars(self), "cwd": str(Path.cwd())}))
        return path


def main(saved: Path) -> int:
    """What `git bisect run` calls for each commit."""
    clean_up_on_termination()
    fields = json.loads(saved.read_text())
    os.chdir(fields.pop("cwd"))
    trial = Trial(**fields | {"target": Target(*fields["target"])})
    outcome, why = trial.run()
    print(f"{outcome:4}  {title(trial.tree, 'HEAD')}: {why}", file=sys.stderr, flush=True)
    return STATUS[outcome]


if __name__ == "__main__":
    try:
        status = main(Path(sys.argv[1]))
    except (UserError, OSError, KeyboardInterrupt) as error:
        print(f"traingate: {error}", file=sys.stderr)
        status = ABORT
    except Exception:
        traceback.print_exc()
        status = ABORT
    sys.exit(status)
