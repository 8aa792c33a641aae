"""The script that `git bisect run` calls for each commit."""

import json
import os
import sys
import traceback
from pathlib import Path

from traingate.commands.bisect.target import Target
from traingate.commands.bisect.trial import Trial
from traingate.commands.child import clean_up_on_termination
from traingate.errors import UserError
from traingate.records.git import title

STATUS = {"good": 0, "bad": 1, "skip": 125}
ABORT = 255  # Git would take Python's own 1 for a bad commit.


def main(saved: Path) -> int:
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
