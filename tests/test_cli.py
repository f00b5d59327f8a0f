import io
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from stored_models import LABELS, QUANTITY, TABLE, X

import kernelmethods as km
from kernelmethods.cli import main, runs


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.assign(y=QUANTITY, batch=np.arange(30) // 2).to_csv("data.csv", index_label="id")

    def command(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return out, err

    return command


def test_tune_leaves_a_run_that_resumes_and_is_never_overwritten(run, monkeypatch):
    line = "tune data.csv --target Y --group batch --cv 3 --out run --json"
    with monkeypatch.context() as patch:
        patch.setattr(runs, "write_results", lambda *_: sys.exit(130))
        run(line, 130)
    log = Path("run/checkpoint.jsonl").read_bytes()
    report = json.loads(run(line)[0])
    assert Path("run/checkpoint.jsonl").read_bytes() == log
    assert report["estimate"]["score"] > report["trivial"]["score"]
    files = {path.name: path.read_bytes() for path in Path("run").iterdir()}
    assert {"model.npz", "candidates.csv", "settings.json", "progress.png", "fit.png"} <= set(files)
    assert json.loads(run(line)[0]) == report
    assert "other seed" in run(f"{line} --seed 1", 2)[1]
    assert files == {path.name: path.read_bytes() for path in Path("run").iterdir()}

    TABLE.iloc[:, ::-1].rename(columns=str.upper).assign(note="x").to_csv(
        "new.csv", sep=";", decimal=",", index=False
    )
    out, err = run("predict run new.csv")
    assert_allclose(
        pd.read_csv(io.StringIO(out)).prediction, km.load("run/model.npz").predict(TABLE)
    )
    assert not err
    out, err = run("predict run/model.npz data.csv")
    assert out.startswith("id,prediction\n0,")
    assert "r2" in err


def test_tune_runs_on_a_scheduler(run):
    from distributed import LocalCluster

    options = {
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster:
        km.write_libsvm(X, LABELS == "low", "data.svm")
        out, _ = run(f"tune data.svm --cv 3 --out run --scheduler {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks > 5
    assert "Expected accuracy" in out


def test_fit_takes_parameters_and_predict_keeps_text_as_text(run):
    TABLE.assign(y=np.where(LABELS == "low", "=1+1", "-")).to_csv("text.csv", index=False)
    out, _ = run("fit text.csv --target y --out m.npz -p C=100 -p kernel=poly --cv loo --json")
    assert json.loads(out)["estimator"] == "SVC(C=100, kernel='poly')"
    assert 0.5 < json.loads(out)["score"] < 1
    assert set(run("predict m.npz text.csv")[0].split()) == {"prediction", "'=1+1", "-"}
    assert json.loads(run("predict m.npz text.csv --json")[0])["accuracy"] == 1
    assert "--force" in run("fit text.csv --target y --out m.npz", 2)[1]


def test_predict_reads_new_rows_as_the_training_rows_were_read(run):
    TABLE.assign(y=QUANTITY + (TABLE.kind == "u")).to_csv("train.csv", index=False)
    run("fit train.csv --target y --out m")
    expected = json.loads(run("predict m train.csv --json")[0])["predictions"]
    TABLE.assign(kind=TABLE.kind.str.upper(), y="?", id=[7, 8] * 15).to_csv("new.csv", index=False)
    out, err = run("predict m new.csv --json")
    assert json.loads(out) == {"predictions": expected, "ids": ["7", "8"] * 15}
    assert "No score" in err
    TABLE.assign(kind="w").to_csv("new.csv", index=False)
    assert "has not seen in 30 rows" in run("predict m new.csv")[1]
    TABLE.assign(a="x").to_csv("new.csv", index=False)
    assert "'a' must hold numbers" in run("predict m new.csv", 2)[1]


@pytest.mark.parametrize("target", [0, 3])
def test_files_without_a_header(target, run):
    np.savetxt("train.txt", np.insert(X, target, QUANTITY, axis=1))
    np.savetxt("new.txt", X)
    run(f"fit train.txt --target {target} --model network --no-scale --out m")
    expected = km.RegularizationNetwork().fit(X, QUANTITY).predict(X)
    for name in "train.txt", "new.txt":
        assert_allclose(json.loads(run(f"predict m {name} --json")[0])["predictions"], expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tune none.csv --target y --out o", "none.csv"),
        ("tune data.csv --out o", "--target"),
        ("tune data.csv --target y", "--out"),
        ("tune data.csv --target z --out o", "no single column 'z'"),
        ("tune data.csv --target y --out .", "other files"),
        ("tune data.csv --target y --out o --cv 99", "cv=99"),
        ("fit data.csv --target y --out m -p C=-1", "C must be"),
        ("fit data.csv --target y --out m -p C", "NAME=VALUE"),
        ("fit data.csv --target y --out m --model tree", "--model must be"),
        ("predict data.csv data.csv", "not a whole model file"),
        ("train", "train"),
    ],
)
def test_a_mistake_is_one_line(line, message, run):
    out, err = run(line, 2)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert [path.name for path in Path().rglob("*") if path.is_file()] == ["data.csv"]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "kernelmethods", "tune", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--scheduler" in done.stdout
    assert not {"jax", "numpy"} & set(done.stderr.split())


def test_the_wheel_has_every_module(tmp_path):
    root = Path(__file__).parents[1]
    shutil.copytree(
        root / "kernelmethods",
        tmp_path / "kernelmethods",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(root / name, tmp_path)
    build = "from setuptools import build_meta; build_meta.build_wheel('.')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        modules = {path.relative_to(root).as_posix() for path in root.glob("kernelmethods/**/*.py")}
        assert modules | {"kernelmethods/py.typed"} <= set(wheel.namelist())
