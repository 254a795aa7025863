"""The tables' locks. A fork waits for them all, so that a child inherits no table in mid-change."""

import os
import threading
import weakref

_living: set["weakref.ref[threading.RLock]"] = set()
_forking = threading.local()


def new_lock() -> threading.RLock:
    lock = threading.RLock()
    _living.add(weakref.ref(lock, _living.discard))
    return lock


def _acquire_all() -> None:
    _forking.held = []
    # One order for all, in case two threads fork at once.
    for reference in sorted(_living.copy(), key=id):
        if lock := reference():
            lock.acquire()
            _forking.held.append(lock)


def _release_all() -> None:
    while _forking.held:
        _forking.held.pop().release()


os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all)
