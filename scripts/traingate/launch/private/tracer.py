"""Runs a command, and stops it and all its children at chosen system calls, as a debugger would.

A seccomp filter picks the calls, so all others run at full speed. Should this process be killed, the kernel
kills the command too; and a picked call that nobody traces fails.
"""

from __future__ import annotations

import _thread
import ctypes
import errno
import os
import signal
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import NoReturn

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
_CONTINUE, _UNTIL_RETURN, _GET_REGISTERS, _SET_REGISTERS = 7, 24, 0x4204, 0x4205
_EVENT_MESSAGE, _SEIZE, _LISTEN = 0x4201, 0x4206, 0x4208
_OPTIONS = 0x10009F  # tell returns apart; follow fork, vfork, clone and exec; obey seccomp; kill at our end
_EXECUTED, _PICKED, _STOPPED = 4, 7, 128
_ALL_THREADS = 0x40000000
_RED_ZONE = 128  # bytes below the stack pointer that a function may be using
_NEWEST_KNOWN_CALL = 452
_AT_EMPTY_PATH = 0x1000
# Whoever ends a rank signals its whole group or tree, so the command gets these itself.
_NOT_FOR_US = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)

IS_ARM = os.uname().machine == "aarch64"
# Places among the registers that ptrace gives.
_COUNT, _NUMBER, _RESULT, _STACK = (34, 8, 0, 31) if IS_ARM else (27, 15, 10, 19)
_ARGUMENTS = (0, 1, 2, 3, 4, 5) if IS_ARM else (14, 13, 12, 7, 9, 8)
_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_registers = (ctypes.c_int64 * _COUNT)()
_span = (ctypes.c_size_t * 2)(ctypes.addressof(_registers), ctypes.sizeof(_registers))


def _ptrace(request: int, thread: int, address: int = 0, data: object = 0) -> None:
    if _libc.ptrace(request, thread, address, data) == -1:
        raise OSError(ctypes.get_errno(), f"ptrace: {os.strerror(ctypes.get_errno())}")


class SystemCall:
    """A system call that has not yet run. Whoever answers it may change its arguments, or give its result."""

    def __init__(self, thread: int, memory: int) -> None:
        _ptrace(_GET_REGISTERS, thread, 1, _span)
        self.thread, self._memory = thread, memory
        self.number: int = _registers[_NUMBER]
        self.arguments: list[int] = [_registers[place] for place in _ARGUMENTS]
        self.given = self.arguments[:]
        self.result: int | None = None
        self.instead = -1  # the call to make in its place, if it has a result
        self._free: int = _registers[_STACK] - _RED_ZONE

    def read(self, address: int, size: int) -> bytes:
        if address <= 0:
            raise OSError(errno.EFAULT, "no address")
        return os.pread(self._memory, size, address)

    def text(self, address: int) -> str:
        size = 256
        while (end := (data := self.read(address, size)).find(0)) < 0:
            if len(data) < size:
                raise OSError(errno.EFAULT, "no end")
            size *= 16
        return os.fsdecode(data[:end])

    def addresses(self, address: int) -> list[int]:
        """A list that ends with a null pointer."""
        found: list[int] = []
        while address and (item := struct.unpack("Q", self.read(address + 8 * len(found), 8))[0]):
            found.append(item)
        return found

    def write(self, address: int, data: bytes) -> None:
        os.pwrite(self._memory, data, address)

    def lend(self, data: bytes) -> int:
        """The address of a copy, in the unused part of the thread's stack."""
        self._free = (self._free - len(data)) & ~15
        self.write(self._free, data)
        return self._free

    def lend_text(self, text: str) -> int:
        return self.lend(os.fsencode(text) + b"\0")


class Tracer:
    def __init__(self, answer: Callable[[SystemCall], None]) -> None:
        self._answer = answer
        self._memories: dict[int, int] = {}
        self._changed: dict[int, SystemCall] = {}  # by thread: its registers must be put back when it returns

    def run(
        self,
        begin: Callable[[], NoReturn],
        meanwhile: Callable[[], None],
        picked: Mapping[int, int],
        absent: Iterable[int],
    ) -> int:
        """Calls `begin` in a traced child, and returns its wait status. See `_filter` for the last two."""
        if os.uname().machine not in _ARCHITECTURES:
            raise OSError(errno.ENOSYS, f"the system calls of {os.uname().machine} are not known")
        program = _filter(picked, absent)
        (wait, go), (faults, fault) = os.pipe(), os.pipe()
        if not (child := os.fork()):
            try:
                os.close(go)
                if os.read(wait, 1):
                    _install(program)
                    begin()
            except OSError as error:
                os.write(fault, str(error.strerror).encode())
            finally:
                os._exit(1)
        os.close(fault)
        for number in _NOT_FOR_US:
            signal.signal(number, signal.SIG_IGN)
        _ptrace(_SEIZE, child, 0, _OPTIONS)
        os.write(go, b"!")
        _thread.start_new_thread(meanwhile, ())
        while True:
            thread, status = os.waitpid(-1, _ALL_THREADS)
            if os.WIFSTOPPED(status):
                try:
                    self._resume(thread, status >> 16, os.WSTOPSIG(status))
                except ProcessLookupError:  # It was killed meanwhile.
                    continue
            elif thread == child:
                if cause := os.read(faults, 1000):
                    raise OSError(errno.ENOSYS, cause.decode())
                return status
            else:
                self._forget(thread)

    def _resume(self, thread: int, event: int, number: int) -> None:
        request, deliver = _CONTINUE, 0
        if event == _PICKED:
            request = _UNTIL_RETURN if self._enter(thread) else _CONTINUE
        elif event == _EXECUTED:
            former = ctypes.c_ulong()
            _ptrace(_EVENT_MESSAGE, thread, 0, ctypes.byref(former))
            self._forget(former.value)
            self._forget(thread)
        elif event == _STOPPED and number != signal.SIGTRAP:
            request = _LISTEN
        elif number == signal.SIGTRAP | 0x80:
            self._leave(self._changed.pop(thread))
        elif not event:
            deliver = number
        _ptrace(request, thread, 0, deliver)

    def _enter(self, thread: int) -> bool:
        """Whether the call was changed."""
        if thread not in self._memories:
            try:
                self._memories[thread] = os.open(f"/proc/{thread}/mem", os.O_RDWR)
            except OSError:  # Then its paths cannot be read, and each of its calls fails.
                self._memories[thread] = -1
        call = SystemCall(thread, self._memories[thread])
        try:
            self._answer(call)
        except OSError as error:
            call.result, call.instead = -(error.errno or errno.EIO), -1
        if call.result is None and call.arguments == call.given:
            return False
        for place, value in zip(_ARGUMENTS, call.arguments):
            _registers[place] = value
        if call.result is not None and IS_ARM:
            number = ctypes.c_int(call.instead)
            _ptrace(_SET_REGISTERS, thread, 0x404, (ctypes.c_size_t * 2)(ctypes.addressof(number), 4))
        elif call.result is not None:
            _registers[_NUMBER] = call.instead
        _ptrace(_SET_REGISTERS, thread, 1, _span)
        self._changed[thread] = call
        return True

    def _leave(self, call: SystemCall) -> None:
        _ptrace(_GET_REGISTERS, call.thread, 1, _span)
        result = _registers[_RESULT] if call.result is None else call.result
        for place, value in zip(_ARGUMENTS, call.given):
            _registers[place] = value
        _registers[_RESULT] = result
        _ptrace(_SET_REGISTERS, call.thread, 1, _span)

    def _forget(self, thread: int) -> None:
        self._changed.pop(thread, None)
        if (memory := self._memories.pop(thread, -1)) >= 0:
            os.close(memory)


def _filter(picked: Mapping[int, int], absent: Iterable[int]) -> bytes:
    """A picked call may name its argument of flags, and then runs freely if it is about an open file.

    The calls `absent` fail as on an older kernel. So do newer ones than we know, and those of 32 bits.
    """
    load, equals, above, has_bits, give = 0x20, 0x15, 0x25, 0x45, 0x06
    allow, trace, fail = (
        (give, 0, 0, 0x7FFF0000),
        (give, 0, 0, 0x7FF00000),
        (give, 0, 0, 0x50000 | errno.ENOSYS),
    )
    lines = [(load, 0, 0, 4), (equals, 1, 0, _ARCHITECTURES[os.uname().machine]), fail]
    lines += [(load, 0, 0, 0), (above, 0, 1, _NEWEST_KNOWN_CALL), fail]
    for number in absent:
        lines += [(equals, 0, 1, number), fail]
    for number, flags in picked.items():
        unless = [(load, 0, 0, 16 + 8 * flags), (has_bits, 0, 1, _AT_EMPTY_PATH), allow] if flags else []
        lines += [(equals, 0, len(unless) + 1, number), *unless, trace]
    return b"".join(struct.pack("HBBI", *line) for line in [*lines, allow])


def _install(program: bytes) -> None:
    no_new_privileges, set_seccomp, filter_mode = 38, 22, 2
    lines = ctypes.create_string_buffer(program)
    header = (ctypes.c_size_t * 2)(len(program) // 8, ctypes.addressof(lines))
    if _libc.prctl(no_new_privileges, 1, 0, 0, 0) or _libc.prctl(set_seccomp, filter_mode, header, 0, 0):
        raise OSError(ctypes.get_errno(), f"seccomp: {os.strerror(ctypes.get_errno())}")
