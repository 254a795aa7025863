"""Bringing a worker's warnings to the user, who does not see its log."""

import threading
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from voxlens.runtime import users_stacklevel

THIS_PROCESS = uuid.uuid4().hex

Warned = list[tuple[str, type[Warning]]]

_task = threading.local()


@contextmanager
def collected_warnings(client_process: str) -> Iterator[Warned]:
    """Collects this thread's warnings. In the client's own process they are shown as usual.

    `warnings.catch_warnings` would take those of the worker's other threads too.
    """
    warned: Warned = []
    if client_process != THIS_PROCESS:
        if getattr(warnings.showwarning, "func", None) is not _show_or_collect:
            warnings.showwarning = partial(_show_or_collect, warnings.showwarning)
        # This adds no rule, but makes Python forget which warnings it showed for earlier jobs.
        warnings.simplefilter("default", append=True)
        _task.warned = warned
    try:
        yield warned
    finally:
        _task.warned = None


def repeat_warnings(
    warned: Iterable[tuple[str, type[Warning]]], warn: Callable[..., None] = warnings.warn
) -> None:
    for message, category in dict.fromkeys(warned):
        warn(message, category, stacklevel=users_stacklevel())


def _show_or_collect(show: Callable, message: Any, category: Any, *rest: Any, **named: Any) -> None:
    if (warned := getattr(_task, "warned", None)) is None:
        show(message, category, *rest, **named)
    else:
        warned.append((str(message), category))
