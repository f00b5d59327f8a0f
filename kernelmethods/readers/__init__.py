"""Data files: tables, and LIBSVM's format."""

from kernelmethods.readers.libsvm import read_libsvm, write_libsvm
from kernelmethods.readers.tables import read_table

__all__ = ["read_libsvm", "read_table", "write_libsvm"]
