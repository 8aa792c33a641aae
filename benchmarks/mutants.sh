#!/usr/bin/env bash
# Mutates the code that decides verdicts, and prints each mutant that the tests let live. Needs mutmut 3.
# FILES names other modules of traingate.checks, as in FILES='compare kinds/resume'.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=${1:-$(mktemp -d)}
mkdir -p "$work/src" "$work/tests"
cd "$work"
cp -r "$root/scripts/traingate" src/
mkdir -p src/traingate/workflow_files
cp -r "$root"/{reports,config} src/traingate/workflow_files/
cp -r "$root"/tests/{checks,checking.py,building.py} tests/
rm tests/checks/test_{damage,diagnosis}.py
cp -r "$root/examples" .
# mutmut leaves out functions that have a decorator.
sed -i '/@np.errstate/d' src/traingate/checks/*.py
cat >tests/conftest.py <<PYTHON
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")
PYTHON
cat >setup.cfg <<CONFIG
[mutmut]
source_paths=src
only_mutate=
$(for name in ${FILES:-evidence expectations judging soundness steps tolerance}; do echo "    */checks/$name.py"; done)
also_copy=examples
disable_mutation_types=
    string.upper
    string.lower
pytest_add_cli_args_test_selection=tests
[tool:pytest]
pythonpath=src tests
addopts=--import-mode=importlib --basetemp=$PWD/tmp -W ignore
CONFIG
# The runner is a process of its own, which must not see edits that are made meanwhile.
cp -r "$root/scripts" frozen
PYTHONPATH=$PWD/frozen mutmut run --max-children 1 >run.log
python - <<'PYTHON'
import ast, collections, difflib, json
from pathlib import Path

counts = collections.Counter()
for meta in sorted(Path("mutants/src").rglob("*.py.meta")):
    codes = json.loads(meta.read_text())["exit_code_by_key"]
    tree = ast.parse(meta.with_suffix("").read_text())
    bodies = {node.name: node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    for key, code in codes.items():
        counts[fate := {0: "survived", 33: "survived", None: "not run"}.get(code, "killed")] += 1
        if fate == "survived":
            name = key.rpartition(".")[2]
            pair = (name.rpartition("_")[0] + "_orig", name)
            old, new = (ast.unparse(bodies[own].body).split() for own in pair)
            changes = difflib.SequenceMatcher(None, old, new, False).get_opcodes()
            _, i, j, k, m = next((change for change in changes if change[0] != "equal"), [0] * 5)
            print(f"{meta.name[:-8]}: {' '.join(old[max(i - 3, 0):i])} [{' '.join(old[i:j])} => {' '.join(new[k:m])}]")
print(dict(counts))
PYTHON
