"""Each system call that names a file, answered from a view."""

from __future__ import annotations

import errno
import os
import struct
from stat import S_ISDIR, S_ISREG

from traingate.launch.private.tracer import IS_ARM
from traingate.launch.private.view import refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from traingate.launch.private.tracer import SystemCall
    from traingate.launch.private.view import Entry, View

    # Which arguments hold the open folder that a path starts from, and the path. None if there is none.
    Where = tuple[int | None, int | None]
    # Given a program's path, its arguments and its variables; it may change the lists.
    Executing = Callable[[str, list[str], list[str]], None]

_CURRENT_FOLDER, _NO_FOLLOW, _IS_FOLDER, _FOLLOW = -100, 0x100, 0x200, 0x400  # the AT_ constants
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_UNIX_SOCKET = struct.pack("H", 1)
_FIRST, _SECOND, _AT, _OPEN_FILE = (None, 0), (None, 1), (0, 1), (0, None)

# name: its number on x86-64 and on ARM, the method that answers it, and that method's arguments.
# `follow` is whether a last link is followed, or the argument whose flags say so.
_CALLS: dict[str, tuple[Any, ...]] = {
    "stat": (4, None, "look", _FIRST, True),
    "lstat": (6, None, "look", _FIRST, False),
    "newfstatat": (262, 79, "look", _AT, 3),
    "statx": (332, 291, "look", _AT, 2),
    "statfs": (137, 43, "look", _FIRST, True),
    "access": (21, None, "look", _FIRST, True),
    "faccessat": (269, 48, "look", _AT, True),
    "faccessat2": (439, 439, "look", _AT, 3),
    "readlink": (89, None, "look", _FIRST, False),
    "readlinkat": (267, 78, "look", _AT, False),
    "getxattr": (191, 8, "look", _FIRST, True),
    "lgetxattr": (192, 9, "look", _FIRST, False),
    "listxattr": (194, 11, "look", _FIRST, True),
    "llistxattr": (195, 12, "look", _FIRST, False),
    "inotify_add_watch": (254, 27, "look", _SECOND, True),
    "chdir": (80, 49, "look", _FIRST, True),
    "open": (2, None, "open", _FIRST, 1),
    "openat": (257, 56, "open", _AT, 2),
    "creat": (85, None, "open", _FIRST, None),
    "truncate": (76, 45, "change", _FIRST, True),
    "chmod": (90, None, "change", _FIRST, True),
    "fchmod": (91, 52, "change", _OPEN_FILE, True),
    "fchmodat": (268, 53, "change", _AT, True),
    "fchmodat2": (452, 452, "change", _AT, 3),
    "chown": (92, None, "change", _FIRST, True),
    "fchown": (93, 55, "change", _OPEN_FILE, True),
    "lchown": (94, None, "change", _FIRST, False),
    "fchownat": (260, 54, "change", _AT, 4),
    "utime": (132, None, "change", _FIRST, True),
    "utimes": (235, None, "change", _FIRST, True),
    "futimesat": (261, None, "change", _AT, True),
    "utimensat": (280, 88, "change", _AT, 3),
    "setxattr": (188, 5, "change", _FIRST, True),
    "lsetxattr": (189, 6, "change", _FIRST, False),
    "fsetxattr": (190, 7, "change", _OPEN_FILE, True),
    "removexattr": (197, 14, "change", _FIRST, True),
    "lremovexattr": (198, 15, "change", _FIRST, False),
    "fremovexattr": (199, 16, "change", _OPEN_FILE, True),
    "mkdir": (83, None, "create", _FIRST),
    "mkdirat": (258, 34, "create", _AT),
    "mknod": (133, None, "create", _FIRST),
    "mknodat": (259, 33, "create", _AT),
    "symlink": (88, None, "create", _SECOND),
    "symlinkat": (266, 36, "create", (1, 2)),
    "link": (86, None, "link", _FIRST, _SECOND, None),
    "linkat": (265, 37, "link", _AT, (2, 3), 4),
    "unlink": (87, None, "remove", _FIRST, False),
    "rmdir": (84, None, "remove", _FIRST, True),
    "unlinkat": (263, 35, "remove", _AT, None),
    "rename": (82, None, "rename", _FIRST, _SECOND, None),
    "renameat": (264, 38, "rename", _AT, (2, 3), None),
    "renameat2": (316, 276, "rename", _AT, (2, 3), 4),
    "getdents64": (217, 61, "list_folder"),
    "getcwd": (79, 17, "current_folder"),
    "bind": (49, 200, "socket", True),
    "connect": (42, 203, "socket", False),
    "execve": (59, 221, "execute", _FIRST),
    "execveat": (322, 281, "execute", _AT),
    "mount": (165, 40, "mount"),
    "move_mount": (429, 429, "mount"),
    "pivot_root": (155, 41, "mount"),
    "chroot": (161, 51, "mount"),
    "setns": (308, 268, "mount"),
}
_BY_NUMBER = {row[IS_ARM]: row[2:] for row in _CALLS.values() if row[IS_ARM] is not None}
PICKED = dict.fromkeys(_BY_NUMBER, 0) | {
    _CALLS[name][IS_ARM]: _CALLS[name][4] for name in ("newfstatat", "statx")
}
# Other ways to a file, which programs can do without: io_uring, openat2, file handles and the old getdents.
ABSENT = (425, 437, 265) if IS_ARM else (425, 437, 304, 78)
_SEEK = 62 if IS_ARM else 8


class Calls:
    def __init__(self, view: View, executing: Executing, refuse: Callable[[str], OSError]) -> None:
        """`refuse` is told why something cannot be allowed."""
        self._view, self._executing, self._refuse = view, executing, refuse
        self._listings: dict[tuple[str, int], list[bytes]] = {}  # what is left, by folder and position
        self._positions = 0
        self._socket_folders: dict[tuple[str, int], int] = {}

    def answer(self, call: SystemCall) -> None:
        method, *arguments = _BY_NUMBER[call.number]
        try:
            getattr(self, method)(call, *arguments)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                self._refuse(f"the results' disk has no room for a copy of {error.filename or 'a file'}")
            raise

    def look(self, call: SystemCall, where: Where, follow: bool | int) -> None:
        path, is_as_given = self._path(call, where)
        if not path or (is_as_given and self._view.is_untouched(path)):
            return
        entry = self._view.find(path, _follows(call, follow), call.thread)
        if not (is_as_given and entry.is_direct):
            self._send(call, where, self._view.place(entry))

    def open(self, call: SystemCall, where: Where, flags_at: int | None) -> None:
        flags = os.O_CREAT | _WRITES if flags_at is None else call.given[flags_at]
        if not flags & (_WRITES | os.O_CREAT) or flags & os.O_PATH:
            return self.look(call, where, not flags & os.O_NOFOLLOW)
        must_be_new = flags & os.O_CREAT and flags & os.O_EXCL
        entry = self._entry(call, where, not (flags & os.O_NOFOLLOW or must_be_new))
        if must_be_new or (flags & os.O_CREAT and not entry.mode):
            place = self._view.to_create(entry)
        elif flags & os.O_TMPFILE == os.O_TMPFILE or (S_ISREG(entry.mode) and flags & _WRITES):
            if not (entry.changed or entry.is_real or os.access(entry.path, os.W_OK)):
                raise refusal(errno.EACCES)
            place = self._view.to_change(entry, keep_content=not flags & os.O_TRUNC)
        else:  # A device or a pipe; or the kernel will refuse it.
            place = self._view.place(entry)
        return self._send(call, where, place)

    def change(self, call: SystemCall, where: Where, follow: bool | int) -> None:
        if self._path(call, where)[0]:
            self._send(call, where, self._view.to_change(self._entry(call, where, _follows(call, follow))))
        elif self._is_the_users(call, call.given[0]):
            call.result = 0

    def create(self, call: SystemCall, where: Where) -> None:
        if not (path := self._path(call, where)[0]):
            raise refusal(errno.ENOENT)
        self._send(call, where, self._view.to_create(self._view.find(path.rstrip("/"), False, call.thread)))

    def link(self, call: SystemCall, source: Where, target: Where, flags_at: int | None) -> None:
        self.create(call, target)
        if self._path(call, source)[0]:
            follow = bool(flags_at and call.given[flags_at] & _FOLLOW)
            self._send(call, source, self._view.to_change(self._entry(call, source, follow)))
        elif self._is_the_users(call, call.given[0]):
            raise refusal(errno.EXDEV)

    def remove(self, call: SystemCall, where: Where, is_folder: bool | None) -> None:
        entry = self._entry(call, where, False)
        if entry.is_real:
            self._send(call, where, entry.path)
        else:
            self._view.remove(entry, bool(call.given[2] & _IS_FOLDER) if is_folder is None else is_folder)
            call.result = 0

    def rename(self, call: SystemCall, source: Where, target: Where, flags_at: int | None) -> None:
        old, new = self._entry(call, source, False), self._entry(call, target, False)
        flags = call.given[flags_at] & 0xFFFFFFFF if flags_at else 0
        if flags > 1 or (flags and new.mode):  # 1 means not to replace; few file systems know the others.
            raise refusal(errno.EINVAL if flags > 1 else errno.EEXIST)
        for where, place in zip((source, target), self._view.to_rename(old, new)):
            self._send(call, where, place)

    def list_folder(self, call: SystemCall) -> None:
        """The open folder's own position tells which of our listings it is in, and is 0 at the start."""
        descriptor, address, size = _small(call.given[0]), call.given[1], _small(call.given[2])
        path = self._view.seen(_open_path(call, descriptor))
        if not path.startswith("/") or self._view.is_untouched(f"{path}/"):
            return
        with open(f"/proc/{call.thread}/fdinfo/{descriptor}", "rb") as facts:
            position = int(facts.readline().split()[1])
        if position:
            if (left := self._listings.pop((path, position), None)) is None:
                return
        elif (folder := self._view.find(path)).changed:
            self._positions = position = self._positions % 2**30 + 1
            left = [_listed(name, item) for name, item in self._view.listing(folder).items()]
            left += [_listed("..", None), _listed(".", None)]
        else:
            return
        data = bytearray()
        while left and len(data) + len(left[-1]) <= size:
            data += left.pop()
        self._listings[path, position] = left
        call.write(address, bytes(data))
        call.result, call.instead, call.arguments[1:3] = len(data), _SEEK, [position, os.SEEK_SET]

    def current_folder(self, call: SystemCall) -> None:
        real = _open_path(call, _CURRENT_FOLDER)
        if (path := self._view.seen(real)) != real:
            data = os.fsencode(path) + b"\0"
            if len(data) > call.given[1]:
                raise refusal(errno.ERANGE)
            call.write(call.given[0], data)
            call.result = len(data)

    def socket(self, call: SystemCall, is_new: bool) -> None:
        """A socket's path may have only 107 bytes, so it is reached through a folder that we hold open."""
        address = call.read(call.given[1], min(_small(call.given[2]), 110))
        name = os.fsdecode(address[2:].partition(b"\0")[0])
        if not (address.startswith(_UNIX_SOCKET) and name):
            return
        path, is_as_given = self._absolute(call, _CURRENT_FOLDER, name)
        entry = self._view.find(path, not is_new, call.thread)
        if is_new and entry.mode:
            raise refusal(errno.EADDRINUSE)
        if is_as_given and entry.is_direct and (entry.is_real or not is_new):
            return
        folder, name = os.path.split(self._view.to_create(entry) if is_new else self._view.place(entry))
        if (key := (folder, os.stat(folder).st_ino)) not in self._socket_folders:
            self._socket_folders[key] = os.open(folder, os.O_PATH)
        short = os.fsencode(f"/proc/{os.getpid()}/fd/{self._socket_folders[key]}/{name}\0")
        call.arguments[1:3] = call.lend(_UNIX_SOCKET + short), 2 + len(short)

    def execute(self, call: SystemCall, where: Where) -> None:
        if not (path := self._path(call, where)[0]):
            return
        self.look(call, where, True)
        if not S_ISREG((entry := self._view.find(path, True, call.thread)).mode):
            return
        places = (1, 2) if where is _FIRST else (2, 3)
        known = [{item: call.text(item) for item in call.addresses(call.given[at])} for at in places]
        given = [[texts[item] for item in call.addresses(call.given[at])] for at, texts in zip(places, known)]
        words, variables = (list(texts) for texts in given)
        self._executing(path, words, variables)
        if interpreter := self._new_interpreter(entry):
            words = [*interpreter, path, *words[1:]]
            self._send(call, where, self._view.place(self._view.find(interpreter[0])))
        for at, texts, before, after in zip(places, known, given, (words, variables)):
            if after != before:
                addresses = {text: item for item, text in texts.items()}
                items = [addresses.get(text) or call.lend_text(text) for text in after]
                call.arguments[at] = call.lend(struct.pack(f"{len(items) + 1}Q", *items, 0))

    def mount(self, call: SystemCall) -> None:
        with open(f"/proc/{call.thread}/comm") as name:
            raise self._refuse(f"{name.read().strip()} mounts or enters other file systems")

    def _new_interpreter(self, script: Entry) -> list[str]:
        """The kernel would look for it among the user's files, and give it the script's place as its name."""
        place = self._view.place(script)
        if not os.access(place, os.R_OK | os.X_OK):
            return []
        with open(place, "rb") as file:
            line = file.readline(256)
        words = os.fsdecode(line[2:]).strip().split(None, 1) if line.startswith(b"#!") else []
        is_absolute = bool(words) and words[0].startswith("/")
        return words if is_absolute and not (script.is_direct and self._view.find(words[0]).is_direct) else []

    def _is_the_users(self, call: SystemCall, descriptor: int) -> bool:
        path = _open_path(call, _small(descriptor))
        is_named = path.startswith("/") and not path.endswith(" (deleted)")
        return is_named and self._view.seen(path) == path and not self._view.find(path, False).is_real

    def _path(self, call: SystemCall, where: Where) -> tuple[str, bool]:
        """Empty if the call is about an open file."""
        folder, at = where
        name = call.text(call.given[at]) if at is not None and call.given[at] else ""
        return self._absolute(call, _CURRENT_FOLDER if folder is None else _small(call.given[folder]), name)

    def _absolute(self, call: SystemCall, folder: int, name: str) -> tuple[str, bool]:
        """As the trainer sees it; and whether the kernel would start from the same place."""
        real = name if name[:1] in ("", "/") else f"{_open_path(call, folder)}/{name}"
        if name and not real.startswith("/"):
            raise refusal(errno.ENOTDIR)
        path = self._view.seen(real)
        return path, path == real

    def _entry(self, call: SystemCall, where: Where, follow: bool) -> Entry:
        if not (path := self._path(call, where)[0]):
            raise refusal(errno.ENOENT)
        entry = self._view.find(path if follow else path.rstrip("/") or "/", follow, call.thread)
        if path.endswith("/") and entry.mode and not S_ISDIR(entry.mode):
            raise refusal(errno.ENOTDIR)
        return entry

    def _send(self, call: SystemCall, where: Where, place: str) -> None:
        assert where[1] is not None
        call.arguments[where[1]] = call.lend_text(place)


def _small(argument: int) -> int:
    """A C int, whose register may hold anything in its upper half."""
    return (argument + 2**31) % 2**32 - 2**31


def _follows(call: SystemCall, follow: bool | int) -> bool:
    return follow if isinstance(follow, bool) else not call.given[follow] & _NO_FOLLOW


def _open_path(call: SystemCall, descriptor: int) -> str:
    try:
        return os.readlink(
            f"/proc/{call.thread}/{'cwd' if descriptor == _CURRENT_FOLDER else f'fd/{descriptor}'}"
        )
    except FileNotFoundError:
        raise refusal(errno.EBADF) from None


def _listed(name: str, item: os.DirEntry[str] | None) -> bytes:
    """A linux_dirent64. Its type is that of a link, a folder or a file, or else unknown."""
    kind = 4 if item is None else 10 if item.is_symlink() else 4 if item.is_dir() else 8 * item.is_file()
    text = os.fsencode(name)
    size = (len(text) + 27) & ~7
    return struct.pack(f"QqHB{size - 19}s", item.inode() if item else 1, 0, size, kind, text)
