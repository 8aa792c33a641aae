import runpy
from pathlib import Path

import pytest

from traingate.config.load_settings import load_settings
from traingate.plan.build import make_plan

ROOT = Path(__file__).parents[2]
PACKAGES = {
    "transformers": "transformers==5.27.1 accelerate==1.16.0",
    "trl": "trl==1.20.0 transformers==5.27.1 accelerate==1.16.0",
    "lightning": "lightning==2.6.6",
    "accelerate": "accelerate==1.16.0",
    "no_loader": "",
}


@pytest.mark.parametrize("recipe", sorted(ROOT.glob("examples/recipes/*.yaml")), ids=lambda path: path.stem)
def test_a_recipe_is_short_and_valid(recipe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(recipe.read_text().splitlines()) <= 5
    assert recipe.stem in PACKAGES
    names = {suite["name"] for suite in make_plan(load_settings({"suites": [str(recipe)]}))["suites"]}
    assert names >= {f"{recipe.stem}_audit", f"{recipe.stem}_resume"}


@pytest.mark.frameworks
@pytest.mark.parametrize("name", PACKAGES)
def test_a_recipe_passes_with_its_framework(name, traingate, trainer_python):
    environment = runpy.run_path(str(ROOT / "benchmarks/releases/run.py"))["environment"]
    cache = Path.home() / ".cache/traingate-audit"
    python = environment(PACKAGES[name], trainer_python, cache) if PACKAGES[name] else trainer_python
    recipe = ROOT / f"examples/recipes/{name}.yaml"
    done = traingate("run", recipe, f"--set=python={python}", env={"GLOO_SOCKET_IFNAME": "lo"}, timeout=1800)
    assert done.returncode == 0, done.stdout
    assert {suite["verdict"] for suite in traingate.summary()["suites"]} == {"pass"}
