"""The executable that a site, or one of its variants, declares for a suite."""

import os
from fnmatch import fnmatchcase

from traingate.config.load_site import LoadedSite
from traingate.config.site import Variant


def variant_of(site: LoadedSite, name: str | None) -> Variant:
    return (site.model.variants[name] if name else None) or Variant()


def is_optional(site: LoadedSite, variant_name: str | None) -> bool:
    return variant_of(site, variant_name).optional or site.model.optional


def find_executable(site: LoadedSite, variant_name: str | None, suite: str, needed: bool) -> tuple[str, str]:
    """Its path, and why it is lacking. An absent file means a failed compile, which is no skip."""
    variant = variant_of(site, variant_name)
    declared = site.model.executable if variant.executable is None else variant.executable
    if isinstance(declared, dict):
        declared = next((path for glob, path in declared.items() if fnmatchcase(suite, glob)), None)
    owner = f"site {site.name}" + (f", variant {variant_name}," if variant_name else "")
    if not declared or site.file is None:
        return "", f"{owner} declares no executable for this suite"
    path = os.path.normpath(site.file.parent / os.path.expandvars(os.path.expanduser(declared)))
    if os.path.isfile(path) or not needed:
        return path, ""
    if is_optional(site, variant_name):
        return path, f"the optional executable {path} is absent"
    key = ("executable",) if variant.executable is None else ("variants", str(variant_name), "executable")
    raise site.document.error(key, f"{path} is absent; if that is no failed compile, set `optional: true`")
