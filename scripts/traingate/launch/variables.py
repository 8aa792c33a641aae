"""The environment and the arguments that one process really gets."""

from __future__ import annotations

import os
import re

from traingate import plugins
from traingate.launch import came_up, devices
from traingate.records.starts import PROBE_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from traingate.launch.shapes import Layer, Setting
    from traingate.records.job import Job

REFERENCE = r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}"
OWN_VARIABLES = "${TRAINGATE_VARIABLES}"  # In a command: NAME=VALUE for each variable that we set.
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# Snakemake sets these to the job's threads, and each rank would take them all.
_SNAKEMAKES_THREADS = ("GOTO_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS")
# Launchers and schedulers set these for each rank, so `inherit` must not hide them.
MPI_VARIABLES = ("PMI_*", "PMIX_*", "OMPI_*")
GPU_VARIABLES = ("*_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK")


def hidden_names(job: Job, passed: list[str]) -> list[str]:
    if job["inherit"] is None:
        return []
    from fnmatch import fnmatchcase

    globs = [*job["inherit"], *passed]
    if job["modules"]:
        globs += ["MODULEPATH", "MODULESHOME"]
    # A launcher may load modules or activate conda; each rank must do so again, without what is hidden.
    names = dict.fromkeys([*os.environ, "LOADEDMODULES", "_LMFILES_", "CONDA_PREFIX"])
    return [name for name in names if not any(fnmatchcase(name, glob) for glob in globs)]


def expand_value(text: str, values: Mapping[str, str]) -> str:
    """
    >>> expand_value("${A}:${UNSET}:$${A}:$A", {"A": "1"})
    '1::${A}:$A'
    """
    if "${" not in text:
        return text
    return re.sub(REFERENCE, lambda found: found[0][1:] if found[1] else values.get(found[2], ""), text)


def expand_word(word: str, own: Mapping[str, str]) -> str:
    """Only our own names, so that a shell script stays as it was written.

    >>> expand_word("${TRAINGATE_RANK} ${RANK} ${TRAINGATE_X}", {"TRAINGATE_RANK": "1", "RANK": "1"})
    '1 ${RANK} ${TRAINGATE_X}'
    """
    if "${TRAINGATE_" not in word:
        return word
    return re.sub(r"\$\{(TRAINGATE_\w+)\}", lambda found: own.get(found[1], found[0]), word)


def with_our_names(own: dict[str, str]) -> dict[str, str]:
    """RANK is also TRAINGATE_RANK, and so on, for commands to use."""
    return {name if name.startswith("TRAINGATE_") else f"TRAINGATE_{name}": own[name] for name in own}


def resolve(
    layer: Layer, index: int, setting: Setting, local_rank: str, endpoints: list[str]
) -> tuple[list[str], dict[str, str]]:
    """The command and environment of the layer's process number `index`."""
    process = layer["processes"][index]
    own = {**setting["master"], **process["given"]}
    if "RANK" in own:
        own["LOCAL_RANK"] = local_rank
        if not layer.get("spans") and not layer.get("keeps_master"):
            own["LOCAL_WORLD_SIZE"] = own["WORLD_SIZE"]
    if kind := layer.get("endpoints"):
        by_role: dict[str, list[str]] = {}
        for peer, endpoint in zip(layer["processes"], endpoints, strict=True):
            by_role.setdefault(peer["given"]["TRAINGATE_ROLE"], []).append(endpoint)
        own.update(plugins.find("launcher", kind)().peer_variables(own, by_role))
    ours = with_our_names(own)

    env = dict(os.environ)
    if not layer.get("launches"):
        for name in ("RANK", "LOCAL_RANK", *setting["hidden"]):
            env.pop(name, None)
        env.update(own)
    threads = [*_THREADS, *(name for name in _SNAKEMAKES_THREADS if name in env)]
    env.update(dict.fromkeys(threads, str(setting["threads"])), PYTHONUNBUFFERED="1")
    if "PWD" in env:
        env["PWD"] = setting["cwd"]
    values = {**os.environ, **env, **own, **ours} if process["env"] else {}
    for name, value in process["env"].items():
        if value is None:
            env.pop(name, None)
        else:
            env[name] = expand_value(value, values)
    if setting["gpus"] and not layer.get("launches"):
        count, places = setting["gpus"]
        env |= devices.narrowed(env, None if layer.get("any_devices") else count, places)
    if "own_ranks" in layer and PROBE_VARIABLE in env:
        env |= came_up.variable_for(layer["own_ranks"], env)
    words = [expand_word(word, ours) for word in process["command"]]
    if OWN_VARIABLES in words:
        names = [
            *own,
            *_THREADS,
            "PYTHONUNBUFFERED",
            *(name for name in env if name.startswith("TRAINGATE_")),
        ]
        at, names = words.index(OWN_VARIABLES), [*names, devices.variable_in(env)]
        words[at : at + 1] = [f"{name}={env[name]}" for name in dict.fromkeys(names) if name in env]
    return words, env
