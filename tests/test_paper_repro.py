import functools
import http.server
import threading

import numpy as np
import pandas as pd
import pooch
import pytest
from conftest import PUBLISHED
from numpy.testing import assert_allclose

from paper_repro import __main__ as runner
from paper_repro import data, positional
from paper_repro.marron_wand import MIXTURES


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("KERNELMETHODS_DATA", str(PUBLISHED))
    monkeypatch.setenv("KERNELMETHODS_OFFLINE", "1")


@pytest.mark.parametrize("name", runner.EXPERIMENTS)
def test_no_target_is_missed(name):
    record = runner.run(name)
    assert [check for check in record.checks if check.verdict == "MISS"] == []
    if record.skipped:
        pytest.skip(record.skipped)
    assert record.checks
    assert record.figures


def test_a_miss_fails_the_run_and_missing_data_only_skips(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("KERNELMETHODS_DATA", str(tmp_path / "none"))
    arguments = ["contin", "positional", "--out", str(tmp_path)]
    assert runner.main(arguments) == 0
    assert "SKIPPED: contin.in could not be downloaded" in capsys.readouterr().out
    assert "positional_forecast.png" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (tmp_path / "positional_forecast.png").exists()
    monkeypatch.setattr(positional, "REFERENCE", (0,) * 7)
    assert runner.main(arguments) == 1
    assert set(pd.read_csv(tmp_path / "positional.csv").verdict) == {"MISS"}


def test_files_are_downloaded_once_and_checked(tmp_path, monkeypatch):
    (source := tmp_path / "source.txt").write_text("1 2 3")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setenv("KERNELMETHODS_DATA", str(tmp_path / "cache"))
    monkeypatch.delenv("KERNELMETHODS_OFFLINE")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url, checksum = f"http://127.0.0.1:{server.server_port}/source.txt", pooch.file_hash(source)
        sources = {"url": url, "sha256": [checksum, "0" * 64, checksum]}
        monkeypatch.setattr(data, "SOURCES", pd.DataFrame(sources, ["good", "altered", "late"]))
        try:
            assert data.fetch("good").read_text() == "1 2 3"
            with pytest.raises(data.Unavailable):
                data.fetch("altered")
        finally:
            server.shutdown()
    assert data.fetch("good").exists()
    with pytest.raises(data.Unavailable, match="KERNELMETHODS_DATA"):
        data.fetch("late")
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["good"]


def test_the_mixtures_are_marron_and_wands(published):
    table = pd.read_csv(published("marron_wand.csv"))
    for ours, (_, theirs) in zip(MIXTURES, table.groupby("density"), strict=True):
        assert_allclose(*(np.sort(rows, axis=0) for rows in (ours, theirs.iloc[:, 1:])), atol=1e-12)
