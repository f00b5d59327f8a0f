"""Files that appear whole or not at all, compressed if their name says so."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import secrets
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

_COMPRESSORS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}


@contextlib.contextmanager
def atomic_write(path: Any) -> Iterator[BinaryIO]:
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {target.parent} does not exist. Create it first.")
    if target.exists() and not target.is_file():
        raise FileExistsError(f"{path} is not a regular file. Give a file's name.")
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def compressing(file: BinaryIO, path: Any) -> Any:
    module = _COMPRESSORS.get(Path(path).suffix.lower())
    return contextlib.nullcontext(file) if module is None else module.open(file, "wb")


def read_text(path: Any, encoding: str = "utf-8-sig", limit: int = -1) -> str:
    module = _COMPRESSORS.get(Path(path).suffix.lower())
    with Path(path).expanduser().open("rb") as raw:
        try:
            with io.TextIOWrapper(module.open(raw) if module else raw, encoding) as file:
                return file.read(limit)
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {encoding.removesuffix('-sig')} text ({error}). Save it as UTF-8, "
                "or give its encoding, such as 'cp1252' or 'utf-16'."
            ) from None
        except (OSError, EOFError, lzma.LZMAError, zlib.error, LookupError) as error:
            raise ValueError(f"{path} cannot be read: {error}.") from None
