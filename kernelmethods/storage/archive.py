"""The container: an uncompressed zip of `model.json` and `.npy` arrays, as NumPy's npz is."""

import io
import json
import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from kernelmethods.base.files import atomic_write
from kernelmethods.storage.codec import Decoder, Encoder

FORMAT, VERSION = "kernelmethods model", 1
_MANIFEST = "model.json"


def save(model: Any, path: Any) -> None:
    """Writes a model, a kernel, a search or a Pipeline. The file appears whole or not at all."""
    encoder = Encoder()
    manifest = {"format": FORMAT, "version": VERSION, "model": encoder.encode(model, "model")}
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(encoder.arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (2, 0), allow_pickle=False)


def load(path: Any) -> Any:
    """Reads what `save` wrote. No code from the file is run."""
    with Path(path).expanduser().open("rb") as file:
        size = file.seek(0, io.SEEK_END)
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = _manifest(archive, size)
                return Decoder(lambda number: _array(archive, number)).decode(manifest["model"])
        except _Refused as reason:
            raise ValueError(f"{path} {reason}") from None
        except Exception as error:  # whatever a damaged file trips over
            raise ValueError(
                f"{path} is not a whole model file ({type(error).__name__}: {error}). It may be "
                "cut short, damaged, or not written by kernelmethods.save."
            ) from error


class _Refused(Exception):
    pass


def _manifest(archive: zipfile.ZipFile, size: int) -> Any:
    members = archive.infolist()
    if _MANIFEST not in archive.namelist():
        raise _Refused("is not a kernelmethods model: it has no model.json.")
    if any(member.compress_type for member in members) or sum(m.file_size for m in members) > size:
        raise _Refused("declares more data than it holds, or has been compressed. Save it again.")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest.get("format") != FORMAT:
        raise _Refused("is not a kernelmethods model.")
    if manifest["version"] != VERSION:
        raise _Refused(
            f"has format version {manifest['version']}, and this release reads up to {VERSION}. "
            "Upgrade kernelmethods."
        )
    return manifest


def _array(archive: zipfile.ZipFile, number: int) -> np.ndarray:
    info = archive.getinfo(f"{number}.npy")
    with archive.open(info) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_2_0(member)
        if (
            not dtype.itemsize
            or math.prod(shape) * dtype.itemsize != info.file_size - member.tell()
        ):
            raise _Refused(f"declares an array of shape {shape} that it does not hold.")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
