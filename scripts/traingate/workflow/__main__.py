"""One rule's command. It can be repeated by hand, as `snakemake --printshellcmds` shows it."""

import argparse
import sys
from pathlib import Path

from traingate import plugins
from traingate.errors import UserError
from traingate.records.build_folder import load_plan
from traingate.records.files import read_json
from traingate.records.plan import Plan
from traingate.workflow import steps
from traingate.workflow.call_files import label


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m traingate.workflow", description=__doc__)
    parser.add_argument("step", choices=["plan", "prepare", "extract", "check", "archive", "report", "gate"])
    parser.add_argument("--name", help="of the suite, or of the data to prepare")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("inputs", type=Path, nargs="+", help="the plan, and what the step before has written")
    given = parser.parse_args(words)
    try:
        _perform(given.step, given.name, given.inputs, given.output)
    except (UserError, OSError) as error:
        sys.exit(f"traingate: {error}")


def _perform(step: str, name: str, inputs: list[Path], output: Path) -> None:
    first, *others = inputs
    if step == "gate":
        steps.gate(steps.read_summary(first), output)
    elif step == "plan":
        from traingate.workflow.start import start

        draft = read_json(first)
        plugins.load(draft["settings"].get("plugins", []))
        start(draft, output)
    else:
        plan = _frozen_plan(first.parent)
        suites = {label(suite["name"]): suite for suite in plan["suites"]}
        match step:
            case "prepare":
                steps.prepare(plan, name, output)
            case "extract":
                steps.extract(plan, suites[name], output)
            case "check":
                steps.check(plan, suites[name], output)
            case "archive":
                results = [read_json(path)["suite"] for path in others]
                if [label(result["name"]) for result in results] != list(suites):
                    raise UserError("archive needs the checks of every planned suite, in the plan's order")
                steps.archive(plan, results, output)
            case "report":
                steps.report(plan, steps.read_summary(others[0]), output)


def _frozen_plan(call: Path) -> Plan:
    plan = load_plan(call.resolve().parents[1])
    if plan["call"] != call.resolve().name:
        raise UserError(f"{plan['folder']}: a later call has taken over this build")
    return plan


if __name__ == "__main__":
    main(sys.argv[1:])
