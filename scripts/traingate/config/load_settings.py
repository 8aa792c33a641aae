"""Settings in layers: defaults, config/config.yaml, a resumed build's, then the call's own."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from traingate import plugins
from traingate.config.overrides import parse_assignments, parse_value
from traingate.config.settings import Settings
from traingate.config.validate import validate
from traingate.config.yaml_file import Document, read_yaml
from traingate.errors import UserError
from traingate.records.assets import workflow_root
from traingate.records.results_folder import usable_results
from traingate.records.text import decode


def config_folder() -> Path:
    """This folder's own configuration, else the shipped one. Other tools have a config/ too."""
    is_ours = Path("config/suites").is_dir() or _holds_settings(Path("config/config.yaml"))
    return Path("config").resolve() if is_ours else workflow_root() / "config"


def _holds_settings(path: Path) -> bool:
    """Whether half of its top keys are ours, so that one misspelt key is refused and not ignored."""
    keys = re.findall(r"^(\w+):", decode(path.read_bytes()), re.MULTILINE) if path.is_file() else []
    return 2 * sum(key in Settings.model_fields for key in keys) >= len(keys) > 0


def load_settings(given: Mapping[str, Any], origin: str = "the command line") -> Settings:
    """Only what the call itself gives counts as set, which a resumed build goes by."""
    path = config_folder() / "config.yaml"
    stored = read_yaml(path) if path.exists() else Document({}, origin)
    layer = Document({key: value for key, value in given.items() if value is not None}, origin)
    if "max_ranks" in (overrides := layer.data.get("set", {})):
        layer.data["set"] = {key: value for key, value in overrides.items() if key != "max_ranks"}
        layer.data["max_ranks"] = overrides["max_ranks"]
    if limit := os.environ.get("TRAINGATE_MAX_RANKS"):
        layer.data.setdefault("max_ranks", limit)
    layer.places = {(key,): origin for key in layer.data}
    settings = validate(Settings, stored.overridden_by(layer))
    settings.results = str(usable_results(Path(os.path.realpath(os.path.expanduser(settings.results)))))
    settings.archive_dir = os.path.realpath(os.path.expanduser(settings.archive_dir))
    settings.plugins = [os.path.realpath(os.path.expanduser(path)) for path in settings.plugins]
    plugins.load(settings.plugins)
    if re.search(r"[{}\n]", settings.results):
        raise UserError(f"results: Snakemake cannot work in {settings.results!r}, which holds a brace")
    return Settings.model_construct(set(layer.data), **dict(settings))


def from_snakemake(config: Mapping[str, Any]) -> Settings:
    """Snakemake's --config leaves all nested values as text."""
    given = dict(config)
    overrides = given.get("set") or {}
    if isinstance(overrides, Mapping):
        given["set"] = {key: _typed(value) for key, value in overrides.items()}
    else:
        given["set"] = parse_assignments(overrides if isinstance(overrides, list) else [overrides])
    return load_settings(given, "--config")


def _typed(value: Any) -> Any:
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _typed(item) for key, item in value.items()}
    return parse_value(value) if isinstance(value, str) else value
