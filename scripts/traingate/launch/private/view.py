"""The user's files with a start's changes laid over them.

A changed file lies under the layer's folder at its own absolute path. A mark beside that place hides the
user's file or folder. All state is in these files, so every rank on every node sees the same.
"""

from __future__ import annotations

import errno
import os
from contextlib import suppress
from stat import S_ISDIR, S_ISLNK, S_ISREG

OURS = ".traingate~"  # begins the names of marks and drafts, which no listing shows
SHARED_MEMORY = "/dev/shm"
_KERNELS = ("/proc/", "/sys/", "/dev/")
_MOST_LINKS = 40


def refusal(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class Entry:
    """What a path leads to. A mode is 0 where there is nothing."""

    def __init__(self, path: str, changed: int, original: int, is_direct: bool, is_real: bool) -> None:
        self.path = path  # as the trainer sees it, without links
        self.changed, self.original = changed, original  # the modes in the layer, and among the user's files
        self.mode = changed or original
        self.is_direct = is_direct  # the way to it leads through nothing that was changed
        self.is_real = is_real  # no user's file, so it is written where it is


class View:
    def __init__(self, layer: str, memory_layer: str, real: list[str]) -> None:
        """Shared memory has a layer of its own, in memory. The folders `real` are left as they are."""
        self._layer, self._memory_layer = layer, memory_layer
        self._real = tuple(f"{folder}/" for folder in real)
        self._folders: dict[str, int] = {}  # the user's, with their modes; no path among them has a link

    def stored(self, path: str) -> str:
        """Its place in the layer."""
        return (self._memory_layer if _is_in(path, SHARED_MEMORY) else self._layer) + path

    def seen(self, path: str) -> str:
        """The reverse, for what the kernel says of a process's folder and open files."""
        for layer in (self._memory_layer, self._layer):
            if _is_in(path, layer):
                return path[len(layer) :] or "/"
        return path

    def is_untouched(self, path: str) -> bool:
        """A quick answer for the thousands of paths that a trainer's imports look up. False if in doubt."""
        folder, _, name = path.rpartition("/")
        if folder not in self._folders or name == ".." or path.startswith(_KERNELS):
            return False
        end = 0
        while (end := path.find("/", end + 1)) > 0:
            if self._is_hidden(path[:end]):
                return False
            if not _exists(self._layer + path[:end]):
                return not S_ISLNK(_mode(path))
        return False

    def find(self, path: str, follow: bool = True, process: int | str = "self") -> Entry:
        """Walks an absolute path as the kernel would, and raises what the kernel would."""
        follow = follow or path.endswith(("/", "/."))
        pending = _names(path)
        trail = [Entry("", 0o40700, 0o40700, True, False)]
        is_direct, links = True, 0
        if f"{path}/".startswith(self._real) and ".." not in pending:
            return Entry(path, 0, _mode(path), True, True)
        while pending:
            name, folder = pending.pop(), trail[-1]
            if not S_ISDIR(folder.mode):
                raise refusal(errno.ENOTDIR if folder.mode else errno.ENOENT)
            if name == "..":
                trail = trail[:-1] or trail
                continue
            if folder.path == "/proc" and name in ("self", "thread-self") and (pending or follow):
                name = str(process)
            entry = self.child(folder, name)
            is_direct = is_direct and entry.is_direct
            if not S_ISLNK(entry.mode) or not (pending or follow):
                trail.append(entry)
                continue
            target = os.readlink(self.place(entry))
            has_no_name = target.endswith(" (deleted)") or not target.startswith("/")
            if entry.path.startswith("/proc/") and has_no_name and not pending:  # such as an open pipe
                return Entry(entry.path, 0, entry.mode, is_direct, True)
            if (links := links + 1) > _MOST_LINKS:
                raise refusal(errno.ELOOP)
            pending += _names(self.seen(target))
            trail = trail[:1] if target.startswith("/") else trail
        last = trail[-1]
        return Entry(last.path or "/", last.changed, last.original, is_direct, last.is_real)

    def child(self, folder: Entry, name: str) -> Entry:
        path = f"{folder.path.rstrip('/')}/{name}"
        is_memory = _is_in(path, SHARED_MEMORY)
        if f"{path}/".startswith(self._real) or (f"{path}/".startswith(_KERNELS) and not is_memory):
            return Entry(path, 0, _mode(path), True, True)
        is_layered = folder.changed or path == SHARED_MEMORY
        changed = _mode(self.stored(path)) if is_layered else 0
        is_hidden = not S_ISDIR(folder.original) or bool(is_layered and self._is_hidden(path))
        original = 0 if is_hidden else self._folders.get(path) or _mode(path)
        if S_ISDIR(original):
            self._folders[path] = original
        is_direct = not is_hidden and (not changed or (S_ISDIR(changed) and S_ISDIR(original)))
        return Entry(path, changed, original, is_direct, False)

    def place(self, entry: Entry) -> str:
        """Where to read it."""
        if entry.is_real or (entry.original and (not entry.changed or S_ISDIR(entry.original))):
            return entry.path
        if not entry.changed:
            raise refusal(errno.ENOENT)
        return self.stored(entry.path)

    def listing(self, folder: Entry) -> dict[str, os.DirEntry[str]]:
        found = {item.name: item for item in os.scandir(folder.path)} if S_ISDIR(folder.original) else {}
        changes = list(os.scandir(self.stored(folder.path))) if folder.changed else []
        for item in changes:
            if item.name.startswith(OURS):
                found.pop(item.name[len(OURS) :], None)
        found.update((item.name, item) for item in changes)
        return {name: item for name, item in found.items() if not name.startswith(OURS)}

    def to_create(self, entry: Entry) -> str:
        if entry.is_real:
            return entry.path
        if entry.mode:
            raise refusal(errno.EEXIST)
        self._check_folder_of(entry)
        return self._with_folder(entry.path)

    def to_change(self, entry: Entry, keep_content: bool = True) -> str:
        """The user's file is copied first."""
        if entry.is_real:
            return entry.path
        if not entry.mode:
            raise refusal(errno.ENOENT)
        place = self._with_folder(entry.path)
        if S_ISDIR(entry.mode):
            os.makedirs(place, exist_ok=True)
        elif not entry.changed and (S_ISLNK(entry.mode) or (S_ISREG(entry.mode) and keep_content)):
            copy_whole(entry.path, place)
        elif not entry.changed:
            with suppress(FileExistsError):
                os.mknod(place, entry.mode)
        return place

    def remove(self, entry: Entry, is_folder: bool) -> None:
        if not entry.mode:
            raise refusal(errno.ENOENT)
        if S_ISDIR(entry.mode) != is_folder:
            raise refusal(errno.ENOTDIR if is_folder else errno.EISDIR)
        if is_folder and self.listing(entry):
            raise refusal(errno.ENOTEMPTY)
        self._check_folder_of(entry)
        if entry.original:
            self.hide(entry.path)
        if entry.changed and is_folder:
            place = self.stored(entry.path)
            for name in os.listdir(place):
                if name.startswith(OURS):
                    os.unlink(f"{place}/{name}")
            os.rmdir(place)
        elif entry.changed:
            os.unlink(self.stored(entry.path))

    def to_rename(self, source: Entry, target: Entry) -> tuple[str, str]:
        """The two places, once a rename between them does what the trainer means."""
        if not source.mode:
            raise refusal(errno.ENOENT)
        if source.path == target.path:
            return self.place(source), self.place(source)
        if _is_in(target.path, source.path):
            raise refusal(errno.EINVAL)
        if target.mode and S_ISDIR(source.mode) != S_ISDIR(target.mode):
            raise refusal(errno.EISDIR if S_ISDIR(target.mode) else errno.ENOTDIR)
        self._check_folder_of(source)
        self._check_folder_of(target)
        if S_ISDIR(target.mode) and not target.is_real:
            self.remove(target, is_folder=True)
        if source.original and not source.is_real:
            self._copy_all(source)
            self.hide(source.path)
        old, new = (end.path if end.is_real else self._with_folder(end.path) for end in (source, target))
        return old, new

    def hide(self, path: str) -> None:
        self._with_folder(path)
        open(self._mark(path), "a").close()

    def _copy_all(self, entry: Entry) -> None:
        self.to_change(entry)
        for name in self.listing(entry) if S_ISDIR(entry.original) else ():
            self._copy_all(self.child(entry, name))

    def _mark(self, path: str) -> str:
        folder, _, name = self.stored(path).rpartition("/")
        return f"{folder}/{OURS}{name}"

    def _is_hidden(self, path: str) -> bool:
        return _exists(self._mark(path))

    def _with_folder(self, path: str) -> str:
        place = self.stored(path)
        os.makedirs(os.path.dirname(place), exist_ok=True)
        return place

    def _check_folder_of(self, entry: Entry) -> None:
        """What the user may not write, the trainer may not seem to."""
        if not os.access(self.place(self.find(os.path.dirname(entry.path))), os.W_OK):
            raise refusal(errno.EACCES)


def copy_whole(source: str, place: str) -> None:
    """Placed by a link, so that of two ranks that copy at once, the second uses the first's copy."""
    import shutil

    draft = f"{os.path.dirname(place)}/{OURS}{os.urandom(8).hex()}"
    try:
        shutil.copy2(source, draft, follow_symlinks=False)
        try:
            os.link(draft, place, follow_symlinks=False)
        except OSError:  # It is there by now, or this file system has no links.
            if not _exists(place):
                os.rename(draft, place)
    finally:
        if _exists(draft):
            os.unlink(draft)


def _names(path: str) -> list[str]:
    """The last comes first."""
    return [name for name in reversed(path.split("/")) if name and name != "."]


def _is_in(path: str, folder: str) -> bool:
    return path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("", "/")


def _exists(path: str) -> bool:
    return os.access(path, os.F_OK, follow_symlinks=False)


def _mode(path: str) -> int:
    try:
        return os.lstat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return 0
