"""What in RESULTS is traingate's. A project may keep files of its own there, under any name.

Nothing else is replaced or deleted, and git sees nothing of ours.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from traingate.errors import UserError
from traingate.records.build_folder import INDEX, LATEST
from traingate.records.files import write_text
from traingate.records.git import try_git

SIGNATURE = "# Written by traingate."
_BUILD_SIGNATURE = f"{SIGNATURE} This is a build."
SPARE_INDEX = f"traingate-{INDEX}"
STARTUP_ERROR = "startup_error.txt"
_INDEX_TITLE = "<title>Builds · traingate</title>".encode()
_IN_A_BUILD = (
    *("calls", "cases", "suites", "metrics.csv", "errors.csv", "report.html", "summary.md", STARTUP_ERROR),
    *("junit.xml", "summary.json", "plan.json", ".gitignore"),  # last, since they show whose the rest is
)


def usable_results(results: Path) -> Path:
    """A folder inside it, where the name `latest` is the project's, as DeepSpeed's checkpoint tag is."""
    return results if _may_link(results / LATEST) else usable_results(results / "traingate")


def index_page(results: Path) -> Path | None:
    pages = (results / name for name in (INDEX, SPARE_INDEX))
    return next((page for page in pages if not os.path.lexists(page) or _INDEX_TITLE in _head(page)), None)


def is_build(folder: Path) -> bool:
    is_signed = _head(folder / ".gitignore").startswith(_BUILD_SIGNATURE.encode())
    return not folder.is_symlink() and (is_signed or built_as(folder) is not None)


def built_as(folder: Path) -> str | None:
    """The build's id, which is not the folder's name once someone has copied or renamed it."""
    heads = (_head(folder / name).decode(errors="replace") for name in ("summary.json", "plan.json"))
    pattern = r'\{"format": \d+, "build": "([^"]*)", "(?:verdict|folder)": '
    found = next(filter(None, (re.match(pattern, head) for head in heads)), None)
    return found[1].encode().decode("unicode_escape", "replace") if found else None


def is_free(folder: Path) -> bool:
    """Whether a build may be written there."""
    is_empty = not os.path.lexists(folder) or (folder.is_dir() and not any(folder.iterdir()))
    return is_empty or is_build(folder.resolve())


def open_build(folder: Path) -> None:
    if not is_free(folder):
        raise UserError(f"{folder}: traingate did not make this, and leaves it alone; choose another --build")
    if not (folder / ".gitignore").exists():
        write_text(folder / ".gitignore", f"{_BUILD_SIGNATURE}\n*\n")
    _hide_from_git(folder.parent)


def keep_cases_private(folder: Path) -> None:
    """For a build with secrets, which a trainer may print or save."""
    (folder / "cases").mkdir(exist_ok=True)
    (folder / "cases").chmod((folder / "cases").stat().st_mode & ~0o077)


def remove_build(folder: Path) -> None:
    """What someone has put beside its files stays, and the folder with it."""
    for path in (folder / name for name in _IN_A_BUILD):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def point_latest_at(folder: Path) -> None:
    if _may_link(link := folder.with_name(LATEST)):
        draft = folder.with_name(f".{LATEST}.{os.urandom(6).hex()}")
        draft.symlink_to(folder.name)
        draft.replace(link)


def drop_latest(results: Path) -> None:
    if _may_link(results / LATEST):
        (results / LATEST).unlink(missing_ok=True)


def make_ignored_folder(folder: Path) -> None:
    """One that exists stays as it is: its owner may have chosen to commit it."""
    if not os.path.lexists(folder):
        write_text(folder / ".gitignore", f"{SIGNATURE} Delete this file to commit the folder.\n*\n")


def ignore_snakemakes_folder() -> None:
    with suppress(OSError):
        if not os.path.lexists(".snakemake/.gitignore"):
            write_text(".snakemake/.gitignore", f"{SIGNATURE}\n*\n")


def _may_link(link: Path) -> bool:
    if not link.is_symlink():
        return not os.path.lexists(link)
    target = os.readlink(link)
    return os.sep not in target and (not link.exists() or is_build(link.resolve()))


def _hide_from_git(results: Path) -> None:
    """Each build hides itself. The project's own .gitignore is not edited, so git's local list takes ours."""
    own = results / ".gitignore"
    names = [LATEST, *dict.fromkeys([(index_page(results) or Path(SPARE_INDEX)).name, SPARE_INDEX]), ".*/"]
    if not os.path.lexists(own):
        write_text(own, "".join([f"{SIGNATURE}\n", *(f"/{name}\n" for name in [".gitignore", *names])]))
    elif not _head(own).startswith(SIGNATURE.encode()):
        with suppress(OSError):  # There may be no git, or a repository that is not ours to write.
            found = try_git(results, "rev-parse", "--git-path", "info/exclude", "--show-prefix")
            if found and try_git(results, "check-ignore", "--no-index", LATEST) is None:
                listing, _, prefix = found.partition("\n")
                prefix = re.sub(r"[][*?\\]", r"\\\g<0>", prefix)
                (results / listing).parent.mkdir(exist_ok=True)
                with open(results / listing, "a+", errors="surrogateescape") as file:
                    file.seek(0)
                    if (lines := "".join(f"/{prefix}{name}\n" for name in names)) not in file.read():
                        file.write(f"\n{SIGNATURE}\n{lines}")


def _head(path: Path) -> bytes:
    if not path.is_file() or path.is_symlink():
        return b""
    with suppress(OSError), path.open("rb") as file:
        return file.read(2048)
    return b""
