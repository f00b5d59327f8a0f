"""Models in files of arrays and JSON. docs/files.md describes the format."""

from kernelmethods.storage.archive import load, save

__all__ = ["load", "save"]
