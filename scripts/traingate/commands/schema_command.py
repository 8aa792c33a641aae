"""Print the JSON Schema of a kind of file, for editors. The same files are in docs/schema."""

import argparse
import json

from pydantic import BaseModel

from traingate.config.battery import Battery
from traingate.config.settings import Settings
from traingate.config.site import Site
from traingate.config.suite import Suite


class SuiteFile(Suite):
    battery: Battery | None = None


MODELS: dict[str, type[BaseModel]] = {"suite": SuiteFile, "site": Site, "settings": Settings}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", choices=list(MODELS), default="suite")


def main(arguments: argparse.Namespace) -> int:
    schema = MODELS[arguments.kind].model_json_schema()
    print(json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=1))
    return 0
