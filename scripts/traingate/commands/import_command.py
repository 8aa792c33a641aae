"""Add an LBANN one-line text archive to a suite's history. The suite's `export` says what the columns are.

Importing a file again adds only what is new.
"""

import argparse
from pathlib import Path

from traingate.archive.importing import Destination, import_lines, read_lines
from traingate.config.load_settings import load_settings
from traingate.config.load_site import load_site
from traingate.config.load_suite import find_suites
from traingate.errors import UserError, did_you_mean
from traingate.plan.cases import Expansion, Surroundings
from traingate.plan.matrix import VARIANT
from traingate.plan.preparations import Preparations
from traingate.plan.programs import Programs
from traingate.plan.suites import load_suites
from traingate.plan.tracked import TrackedFiles
from traingate.records.summary import as_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE.txt", type=Path)
    parser.add_argument("suite", metavar="SUITE")
    parser.add_argument("--site", help="by default the one that matches this machine")
    parser.add_argument("--tier", help="the tier whose history it joins")
    parser.add_argument("--variant", help="the compiler; by default the name of the file's folder")
    parser.add_argument("--archive-dir", metavar="DIR")


def main(arguments: argparse.Namespace) -> int:
    settings = load_settings({key: getattr(arguments, key) for key in ("site", "tier", "archive_dir")})
    files = find_suites([arguments.suite])
    site = load_site(settings.site, files)
    suite, *others = load_suites(files, site, settings.tier, settings.set)
    if others or not (export := suite.model.export):
        raise UserError(f"{arguments.suite}: should be one suite with `export`, which names the columns")
    if (tiers := suite.model.when.tiers) and settings.tier not in tiers:
        raise UserError(f"{suite.name} has no history in the tier {settings.tier}; give --tier {tiers[0]}")

    programs = Programs(settings.results)
    around = Surroundings(
        settings,
        site,
        "",
        site.max_ranks,
        programs,
        Preparations(settings.results, programs, TrackedFiles(settings, site)),
    )
    axes = Expansion(suite, around).axes
    variants = {as_text(value): value for value in axes.get(VARIANT, [])}
    name = arguments.variant or arguments.file.absolute().parent.name
    if (variants or arguments.variant) and name not in variants:
        hint = did_you_mean(name, variants)
        raise UserError(f"--variant: {suite.name} has no variant {name!r} on the site {site.name}{hint}")
    variant = {VARIANT: variants[name]} if variants else {}

    lines = read_lines(arguments.file, len(export.columns))
    columns = [{**variant, **column} for column in export.columns]
    to = Destination(site.name, settings.tier, suite.name, axes, export.metric, list(columns))
    added = import_lines(Path(settings.archive_dir), lines, to)
    print(f"Added {added} of {len(lines)} builds to {suite.name} (site {site.name}, tier {settings.tier}).")
    return 0
