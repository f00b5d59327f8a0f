"""The log of finished evaluations, from which an interrupted search resumes.

Version 1 is UTF-8 JSON, an object a line: a header, then evaluations. docs/selection.md has more.
"""

import json
import os
import threading
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from kernelmethods.selection.evaluation import Evaluation

FORMAT, VERSION = "kernelmethods search checkpoint", 1
_LONGEST_HEADER = 4096


class Checkpoint:
    def __init__(self, path: Any, fingerprint: dict[str, str]) -> None:
        """`fingerprint` has a digest of each thing that the evaluations depend on."""
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"checkpoint must be a file's path; got checkpoint={path!r}.")
        self.path, self._lock = Path(path).expanduser(), threading.Lock()
        self.found: dict[tuple[str, str], Evaluation] = {}
        header = _line({"format": FORMAT, "version": VERSION, **fingerprint})
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            file.seek(0)
            first = file.readline(_LONGEST_HEADER)
            if header != first and header.startswith(first):  # new, or cut short at once
                file.write(header[len(first) :])
                return
            self._check_header(first, fingerprint)
            end = len(first)
            for number, line in enumerate(file, 2):
                if line.endswith(b"\n"):  # without one, it was being written at a kill
                    self._read(line, number)
                    end += len(line)
            if end < file.tell():
                file.truncate(end)

    def _check_header(self, line: bytes, fingerprint: dict[str, str]) -> None:
        try:
            header = json.loads(line)
            kind, version = header["format"], int(header["version"])
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            kind = None
        if kind != FORMAT:
            raise self._refusal("is not a search checkpoint")
        if version > VERSION:
            raise self._refusal(f"has format version {version}, from a later kernelmethods")
        if changed := [name for name, value in fingerprint.items() if header.get(name) != value]:
            raise self._refusal(f"was written with other {' and '.join(changed)}")

    def _refusal(self, why: str) -> ValueError:
        return ValueError(
            f"checkpoint={str(self.path)!r} {why}. It has not been changed. Give another path."
        )

    def _read(self, line: bytes, number: int) -> None:
        try:
            entry = json.loads(line)
            if entry.pop("crc32") != zlib.crc32(_line(entry)):
                raise ValueError
            failure = None if entry["failure"] is None else ValueError(entry["failure"])
            scores = np.array(entry["fold_scores"], float).reshape(len(entry["fold_scores"]))
            found = Evaluation(
                float(entry["score"]), float(entry["standard_error"]), scores, failure
            )
            self.found[entry["stage"], json.dumps(entry["candidate"], sort_keys=True)] = found
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            raise self._refusal(f"is damaged in line {number}") from error

    def append(self, stage: str, candidate: str, evaluation: Evaluation) -> None:
        """`candidate` is JSON."""
        score, error, fold_scores, failure = evaluation
        entry = {
            "stage": stage,
            "candidate": json.loads(candidate),
            "score": score,
            "standard_error": error,
            "fold_scores": fold_scores.tolist(),
            "failure": None if failure is None else str(failure),
        }
        with self._lock, self.path.open("ab") as file:
            file.write(_line(entry | {"crc32": zlib.crc32(_line(entry))}))


def _line(entry: dict[str, Any]) -> bytes:
    return json.dumps(entry).encode() + b"\n"
