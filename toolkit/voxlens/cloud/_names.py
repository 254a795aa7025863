"""Finding an attribute under any spelling of its name."""

import re
from collections.abc import Collection

# Only between letters, since "scale_1_5" and "scale_15" are two names.
_SEPARATORS = re.compile(r"(?<=[^\W\d_])[\s_]+(?=[^\W\d_])")


def spellings(name: str, known: Collection[str]) -> list[str]:
    """The known names that match: exactly, or else in another case, or else spaced otherwise."""
    if name in known:
        return [name]
    lower = name.lower()
    if in_other_case := [each for each in known if each.lower() == lower]:
        return in_other_case
    joined = _SEPARATORS.sub("", lower)
    return [each for each in known if _SEPARATORS.sub("", each.lower()) == joined]
