"""python -m traingate.workflow CALL_FOLDER STEP [SUITE]: one rule's work, which can be repeated by hand."""

import gc
import sys
from pathlib import Path


def main(call: Path, step: str, arguments: list[str]) -> None:
    from traingate import plugins
    from traingate.errors import UserError
    from traingate.records.build_folder import load_plan
    from traingate.records.files import read_json
    from traingate.workflow import perform

    try:
        plan = read_json(arguments.pop()) if step == "plan" else load_plan(call.resolve().parents[1])
        if plan["call"] != call.name:
            raise UserError(f"{plan['folder']}: a later call has taken over this build")
        plugins.load(plan["settings"].get("plugins", []))
        getattr(perform, step)(plan, *arguments)
    except (UserError, OSError) as error:
        sys.exit(f"traingate: {error}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    gc.set_threshold(200_000)  # Collecting while modules load would take a fifth of a short step's time.
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
    gc.freeze()
