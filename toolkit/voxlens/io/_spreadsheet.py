"""A leading apostrophe keeps a spreadsheet from running text as a formula or making it a number."""

import re

FORMULA = r"[=+\-@\t\r]"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = rf"{_MONTH}[ \-]?[0-9]+|[0-9]+[ \-]?{_MONTH}"
_VALUE = rf"([$(.]?[0-9][0-9.,:/%()e +\-]*(am|pm)?|true|false|{_DATE})$"
# Apostrophes that the text has of its own get one more, so that reading removes only ours.
_RISKY_NAME = re.compile(rf"'*\s*({FORMULA}|{_VALUE})", re.IGNORECASE)


def escape(name: str) -> str:
    return f"'{name}" if _RISKY_NAME.match(name) else name


def unescape(name: str) -> str:
    return name[1:] if name.startswith("'") and _RISKY_NAME.match(name) else name
