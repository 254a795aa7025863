"""Ctrl-C at a chosen moment, as a timer's signal whose handler raises."""

import signal
import time
from functools import partial


def is_interrupted(call, seconds):
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-6))
            call()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        return True
    finally:
        signal.signal(signal.SIGALRM, before)
    return False


def sweep(make, change, times):
    """Yields `times` things from `make`, each interrupted at another point of `change`."""
    change(make())
    thing, start = make(), time.perf_counter()
    change(thing)
    duration = time.perf_counter() - start
    for step in range(times):
        seconds = duration * (step + 0.5) / times
        while not is_interrupted(partial(change, thing := make()), seconds):
            seconds *= 0.7
        yield thing
