"""Lets a slow reference run once for all the devices that a test is repeated on."""

import copy
import functools
import hashlib
import pickle

_results = {}


def cached_by_value(function):
    """Like `functools.cache`, but for a pure function of arrays, which are compared by content.

    Each caller gets its own copy of the result, so one test cannot change what the next expects.
    """

    @functools.wraps(function)
    def cached(*arguments, **options):
        key = function, hashlib.sha256(pickle.dumps((arguments, options))).digest()
        if key not in _results:
            _results[key] = function(*arguments, **options)
        return copy.deepcopy(_results[key])

    return cached


def clear():
    _results.clear()
