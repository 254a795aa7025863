"""Changes to a stored object that are all or nothing, despite Ctrl-C, threads and forks.

    with whole_change(self._lock):   # a lock from new_lock()
        with interruptible():
            ...                      # what may be abandoned at any point
        ...                          # what must be finished once it has begun

Python raises KeyboardInterrupt between any two bytecodes, clean-up code included, so no `try`
makes a change safe. Instead, the handlers of all signals are held back until it is complete.
"""

import _signal  # `signal` turns each number into an enum, which costs more than a small insert
import ctypes
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, ClassVar

_NUMBERS = range(1, _signal.NSIG)
_sigaction = ctypes.PyDLL(None).sigaction
_living: set["weakref.ref[threading.RLock]"] = set()
_forking = threading.local()


def new_lock() -> threading.RLock:
    """Make a lock that a fork waits for, so that a child inherits no half-changed object."""
    lock = threading.RLock()
    _living.add(weakref.ref(lock, _living.discard))
    return lock


def whole_change(lock: "threading.RLock | None" = None) -> "_Section":
    """Return a context that takes `lock`, and holds signals back until it ends."""
    return _Section(True, lock)


def interruptible() -> "_Section":
    """Return a context that lets signals through again, inside a `whole_change`."""
    return _Section(False, None)


class _Section:
    # Only the main thread runs signal handlers, so this state is its own. `holding` is True while
    # signals are held back, False in an interruptible part, and None outside any change.
    holding: ClassVar[bool | None] = None
    waiting: ClassVar[dict[int, "_Deferred"]] = {}

    def __init__(self, hold: bool, lock: "threading.RLock | None") -> None:
        self._hold, self._lock, self._outer = hold, lock, _Section.holding
        is_main = threading.current_thread() is threading.main_thread()
        self._matters = is_main and (hold or self._outer is not None)
        self._replaced: list[_Deferred] = []

    def __enter__(self) -> None:
        if self._matters:
            if self._outer is None:
                handlers = enumerate(map(_signal.getsignal, _NUMBERS), 1)
                self._replaced = [_Deferred(number, h) for number, h in handlers if callable(h)]
            self._become(self._hold)
        if self._lock:
            self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        if self._lock:
            self._lock.release()
        if self._matters:
            try:
                self._become(self._outer)
            finally:
                for deferred in self._replaced:
                    deferred.uninstall()

    @staticmethod
    def _become(holding: bool | None) -> None:
        _Section.holding = holding
        while _Section.waiting and not holding:
            number, deferred = _Section.waiting.popitem()
            deferred(number, None)


class _Deferred:
    """Replaces a signal's handler, and delays it while signals are held back.

    If an interrupt leaves one installed, it does no harm: it passes signals straight on.
    """

    def __init__(self, number: int, handler: Callable[[int, Any], object]) -> None:
        self._number = number
        self._action = ctypes.create_string_buffer(256)  # room for a C `struct sigaction`
        self.handler: Callable = handler.handler if isinstance(handler, _Deferred) else handler
        _sigaction(number, None, self._action)
        self._install(self)

    def uninstall(self) -> None:
        if _signal.getsignal(self._number) is self:  # the handler may have installed another
            self._install(self.handler)

    def _install(self, handler: Callable) -> None:
        _signal.signal(self._number, handler)
        # `signal` also replaces the C-level handler. Libraries such as Polars install their own
        # there, so it is put back.
        _sigaction(self._number, self._action, None)

    def __call__(self, number: int, frame: Any) -> None:
        holding = _Section.holding
        if holding:
            _Section.waiting[number] = self
            return
        # If the handler raises, further signals are held back while the change cleans up.
        _Section.holding = None if holding is None else True
        self.handler(number, frame)
        _Section.holding = holding


def _acquire_all() -> None:
    _forking.held = []
    # The order is fixed, so that two threads that fork at once cannot deadlock.
    for reference in sorted(_living.copy(), key=id):
        if lock := reference():
            lock.acquire()
            _forking.held.append(lock)


def _release_all() -> None:
    while _forking.held:
        _forking.held.pop().release()


def _start_child() -> None:
    _Section.holding, _Section.waiting = None, {}
    _release_all()


os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_start_child)
