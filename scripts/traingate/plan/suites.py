"""The suites of a call, with batteries expanded."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from traingate.config.load_site import LoadedSite
from traingate.config.load_suite import LoadedSuite, read_layered, with_site_defaults, written_axis_values
from traingate.config.overrides import keys_of
from traingate.config.suite import Suite
from traingate.config.validate import validate
from traingate.errors import UserError

STANDARD_TIERS = ("quick", "nightly", "weekly")


def load_suites(
    files: Mapping[Path, bool], site: LoadedSite, tier: str, overrides: Mapping[str, Any]
) -> list[LoadedSuite]:
    suites: dict[str, LoadedSuite] = {}
    for path, named in files.items():
        for suite in _suites_in(path, named, site, tier, overrides):
            twin = suites.setdefault(suite.name.lower(), suite)
            if twin is not suite:
                raise UserError(f"{path}: {twin.file} has the same name; a suite is named after its file")
    return list(suites.values())


def _suites_in(
    path: Path, named: bool, site: LoadedSite, tier: str, overrides: Mapping[str, Any]
) -> Iterator[LoadedSuite]:
    if not path.stem.strip("."):
        raise UserError(f"{path}: a suite is named after its file, and this name is empty")
    document, layers, effective, tiers = read_layered(path, site, tier, overrides)
    documents = [(path.stem, document)]
    is_battery = "battery" in document.data
    if is_battery:
        from traingate.generate.battery import expand_battery

        documents = expand_battery(path.stem, document)
    own_vars = layers[0].data.get("vars")
    derived = {name for layer in layers for name in keys_of(layer, "derive")}
    for name, own in documents:
        layered = with_site_defaults(own, site)
        model = validate(Suite, layered)
        values = written_axis_values([*layers, own])
        yield LoadedSuite(
            name, path, named, layered, model, values, own_vars or {}, derived, effective, tiers
        )
    if not is_battery:
        for other in layers[1:]:
            validate(Suite, with_site_defaults(other, site))
