"""Wording that messages, commands and widgets share."""


def counted(number: int, noun: str) -> str:
    """Return the number with its noun, such as "1 tile" or "1,200 points"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"
