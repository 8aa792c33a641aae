"""Keeps a private start from leaving traces on other machines: runs in a tracker, pushes to a hub or bucket.

The known services carry on without their servers. Any other request that would store something is refused.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable
from typing import Any

from traingate_probe.entry import after_import

_OFFLINE = {
    "WANDB_MODE": "disabled",
    "SWANLAB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "COMET_START_ONLINE": "0",
    "COMET_MODE": "OFFLINE",
    "CLEARML_OFFLINE_MODE": "1",
    "MLFLOW_ALLOW_FILE_STORE": "true",
}
_HUB_WRITES = ("create_commit", "upload_file", "upload_folder", "upload_large_folder", "preupload_lfs_files")
_HUB_UPKEEP = ("create_branch", "create_tag", "delete_", "update_repo_", "move_repo", "super_squash_history")
_HUB_NAMES = re.compile("|".join(_HUB_WRITES + _HUB_UPKEEP))
# POST also serves to read and to log in. These are the addresses at which it stores.
_STORING_POST = re.compile(
    r"[?&](uploads|delete)\b|/upload/|/commit/|/api/repos/|/mlflow/.*(create|log|delete)"
)
_CLOUD_LOGIN = "/latest/api/token"  # a PUT


def enter(refusals: str) -> None:
    os.environ.update(_OFFLINE)
    guard = functools.partial(_guard, refusals)
    after_import("wandb", _wandb)
    after_import("mlflow.tracking._tracking_service.utils", _mlflow)
    after_import("huggingface_hub.hf_api", _hub)
    after_import("http.client", lambda module: guard(module.HTTPConnection, "putrequest"))
    after_import("aiohttp.client", lambda module: guard(module.ClientSession, "_request"))
    for name in ("httpx", "httpx2"):
        after_import(name, lambda module: guard(module.Request, "__init__"))
    _remember_real_folders()


def _guard(refusals: str, cls: Any, name: str) -> None:
    original = getattr(cls, name)

    @functools.wraps(original)
    def guarded(self: Any, method: Any, url: Any, *arguments: Any, **keywords: Any) -> Any:
        verb, address = os.fsdecode(method).upper(), str(url)
        stores = verb in ("PUT", "PATCH", "DELETE") or (verb == "POST" and _STORING_POST.search(address))
        if stores and not address.endswith(_CLOUD_LOGIN):
            place = getattr(self, "host", "") + re.sub(r"//[^/]*@|\?.*", "", address)
            reason = f"it sent {verb} {place}, which changes what a server holds"
            with open(refusals, "a") as file:
                file.write(f"{reason}\n")
            raise RuntimeError(f"traingate stopped the trainer: {reason}")
        return original(self, method, url, *arguments, **keywords)

    setattr(cls, name, guarded)


def _wandb(module: Any) -> None:
    """An argument outweighs the variable."""
    if original := getattr(module, "init", None):  # A folder of old runs has this name too.

        def init(*arguments: Any, **keywords: Any) -> Any:
            return original(*arguments, **{**keywords, "mode": "disabled"})

        module.init = functools.wraps(original)(init)
        module.login = lambda *_, **__: True


def _mlflow(module: Any) -> None:
    """A store in a file is private already."""
    import tempfile

    def local(original: Callable[..., str], *arguments: Any, **keywords: Any) -> str:
        address = str(original(*arguments, **keywords))
        is_remote = re.match(r"(?!file:|sqlite:)[\w+-]+://|databricks", address)
        return f"file://{tempfile.gettempdir()}/traingate-mlruns" if is_remote else address

    for name in ("get_tracking_uri", "_resolve_tracking_uri"):
        setattr(module, name, functools.partial(local, getattr(module, name)))


def _hub(module: Any) -> None:
    """Downloads still work."""

    def create_repo(api: Any, repo_id: str, *_: Any, **__: Any) -> Any:
        name = repo_id if "/" in repo_id else f"nobody/{repo_id}"
        return module.RepoUrl(f"{api.endpoint}/{name}", endpoint=api.endpoint)

    def pretend(api: Any, *_: Any, run_as_future: bool = False, **__: Any) -> Any:
        from concurrent.futures import Future
        from unittest.mock import MagicMock

        future: Future[Any] = Future()
        future.set_result(MagicMock(name="a commit that traingate did not push"))
        return future if run_as_future else future.result()

    for name in [name for name in vars(module.HfApi) if name == "create_repo" or _HUB_NAMES.match(name)]:
        setattr(module.HfApi, name, create_repo if name == "create_repo" else pretend)
        if hasattr(module, name):
            setattr(module, name, getattr(module.api, name))


def _remember_real_folders() -> None:
    """PyTorch has `inspect` resolve the path of every module, which is slow in a private view."""
    original = os.path.realpath
    real_folder = functools.cache(original)

    @functools.wraps(original)
    def realpath(path: Any, **keywords: Any) -> Any:
        is_installed = isinstance(path, str) and path[:1] == "/" and "/lib/python3" in path
        if keywords or not (is_installed and path.endswith(".py")) or os.path.islink(path):
            return original(path, **keywords)
        return os.path.join(real_folder(os.path.dirname(path)), os.path.basename(path))

    os.path.realpath = realpath  # type: ignore[assignment]
