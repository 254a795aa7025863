"""The release's number. It is in the lowest package so that any other can record it."""

VERSION = "0.3.0"
