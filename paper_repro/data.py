"""Published data files, fetched once and checked against their checksums."""

import os
from pathlib import Path

import pandas as pd
import pooch
import rdata

SOURCES = pd.read_csv(Path(__file__).with_name("sources.csv"), index_col="file")


class Unavailable(Exception):
    """A file is not there and cannot be downloaded."""


def fetch(name: str) -> Path:
    folder = Path(os.environ.get("KERNELMETHODS_DATA") or pooch.os_cache("kernelmethods"))
    url, checksum, path = SOURCES.url[name], SOURCES.sha256[name], folder / name
    if path.exists() and pooch.file_hash(str(path)) != checksum:  # pooch would overwrite it
        raise Unavailable(f"{path} is not the published file. Move it away, and run this again.")
    if not path.exists() and os.environ.get("KERNELMETHODS_OFFLINE"):
        raise Unavailable(_remedy(name, folder, "KERNELMETHODS_OFFLINE is set"))
    try:
        return Path(
            pooch.retrieve(url, checksum, name, folder, downloader=pooch.HTTPDownloader(timeout=15))
        )
    except (OSError, ValueError) as error:
        raise Unavailable(_remedy(name, folder, type(error).__name__)) from error


def _remedy(name: str, folder: Path, cause: str) -> str:
    return (
        f"{name} could not be downloaded ({cause}). Save {SOURCES.url[name]} as {folder / name}, "
        "or set KERNELMETHODS_DATA to a folder that has it."
    )


def r_object(name: str):
    (found,) = rdata.read_rda(fetch(name), default_encoding="utf8").values()
    return found
