"""Finding the site: by name, by this machine's cluster or host name, else `local`."""

import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from traingate import plugins, schedulers
from traingate.config.load_settings import config_folder
from traingate.config.site import Site
from traingate.config.validate import validate
from traingate.config.yaml_file import Document, read_yaml, yaml_files
from traingate.errors import UserError, did_you_mean

LOCAL = "local"
LOCAL_RANKS = 12
NO_LIMIT = 10**9


@dataclass
class LoadedSite:
    name: str
    file: Path | None
    document: Document
    model: Site

    @property
    def max_ranks(self) -> int:
        default = max(LOCAL_RANKS, os.cpu_count() or 1) if self.name == LOCAL else NO_LIMIT
        return self.model.max_ranks or default


def load_site(wanted: str | None, suites: Iterable[Path]) -> LoadedSite:
    if wanted and Path(wanted).suffix.lower() in (".yaml", ".yml"):
        return _read(Path(wanted).resolve())
    files = site_files(suites)
    name = wanted or _matching([_read(path) for path in files.values()])
    if name in files:
        return _read(files[name])
    if name != LOCAL:
        raise UserError(f"unknown site {name!r}{did_you_mean(name, [*files, LOCAL])}")
    return LoadedSite(LOCAL, None, Document({}, "the local site"), Site())


def site_files(suites: Iterable[Path]) -> dict[str, Path]:
    homes = (suite.parent.parent if suite.parent.name == "suites" else suite.parent for suite in suites)
    folders = [home / "sites" for home in dict.fromkeys([config_folder(), *homes])]
    return {path.stem: path for folder in folders for path in yaml_files(folder)}


def known_sites(suites: list[Path]) -> Iterator[LoadedSite]:
    """Less those that cannot be read."""
    for name in dict.fromkeys([*site_files(suites), LOCAL]):
        with suppress(UserError):
            yield load_site(name, suites)


def _read(path: Path) -> LoadedSite:
    document = read_yaml(path)
    if not document.data and path.stem != LOCAL:
        raise UserError(f"{path}: the file is empty")
    return LoadedSite(path.stem, path, document, validate(Site, document))


def _matching(sites: list[LoadedSite]) -> str:
    clusters = _clusters() if any(site.model.match.clusters for site in sites) else []
    host = socket.gethostname()
    names = [site.name for site in sites if _matches(clusters, site.model.match.clusters)] or [
        site.name for site in sites if _matches([host, host.partition(".")[0]], site.model.match.hosts)
    ]
    if len(names) > 1:
        raise UserError(f"the sites {' and '.join(names)} all match this machine; choose one with --site")
    return names[0] if names else LOCAL


def _matches(names: list[str], globs: list[str]) -> bool:
    return any(fnmatchcase(name.lower(), glob.lower()) for name in names if name for glob in globs)


def _clusters() -> list[str]:
    """The name of the cluster under each scheduler that answers."""
    names = []
    for scheduler in map(schedulers.find, plugins.names("scheduler")):
        try:
            names.append(scheduler.cluster())
        except TimeoutError as error:
            raise UserError(f"{error}, so the site is unknown; name it with --site") from None
        except OSError:
            continue  # It is not installed, or not set up.
    return names
