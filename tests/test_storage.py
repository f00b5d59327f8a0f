import contextlib
import io
import json
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from conftest import SEEDS
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from stored_models import KERNEL, LABELS, MODELS, X, answers, search_with

import kernelmethods as km
from kernelmethods.selection import jobs

RELEASED = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_gives_identical_answers(name, tmp_path):
    model, *data = MODELS[name]
    km.save(model := clone(model).fit(*data), tmp_path / "model")
    for copy in km.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert vars(copy).keys() == vars(model).keys()
        for method, expected in answers(model, name).items():
            assert_array_equal(answers(copy, name)[method], expected, strict=True)
    assert answers(clone(km.load(tmp_path / "model")).fit(*data), name)


@pytest.mark.parametrize("folder", RELEASED, ids=lambda path: path.name)
def test_files_of_every_released_format_still_open(folder, tmp_path, monkeypatch):
    """Never write these files again: users have ones like them."""
    with np.load(folder / "answers.npz") as expected:
        for key, value in expected.items():
            name, method = key.split()
            found = answers(km.load(folder / f"{name}.npz"), name)[method]
            if value.dtype.kind == "f":
                assert_allclose(found, value, 1e-7, 1e-9, err_msg=key)
            else:
                assert_array_equal(found, value, err_msg=key)
    assert "Expected accuracy" in str(km.load(folder / "tuned.npz").report())
    monkeypatch.setattr(jobs, "run", None)
    assert (
        len(search_with(shutil.copy(folder / "checkpoint.jsonl", tmp_path)).cv_results_["params"])
        == 4
    )


def test_kernels_and_unfitted_models(tmp_path):
    km.save([KERNEL, km.SVC(C=3), km.KDE(transform="log")], tmp_path / "m")
    kernel, model, kde = km.load(tmp_path / "m")
    assert (kernel, model.C, kde.get_params()["transform"]) == (KERNEL, 3, "log")


class StandardScaler(StandardScaler):
    """A user's own step, under a known name."""


@pytest.mark.parametrize(
    "model", [km.SVC(lambda a, b: a @ b.T), make_pipeline(StandardScaler(), km.SVC())]
)
def test_what_cannot_be_stored_is_refused_before_writing(model, tmp_path):
    (path := tmp_path / "m").write_text("older")
    with pytest.raises(TypeError, match=r"model\.(kernel|steps).*pickle"):
        km.save(model.fit(X, LABELS), path)
    assert (path.read_text(), len(list(tmp_path.iterdir()))) == ("older", 1)


def test_an_interrupted_write_leaves_the_older_file(tmp_path, monkeypatch):
    (path := tmp_path / "m").write_text("older")
    monkeypatch.setattr(np.lib.format, "write_array", None)
    with pytest.raises(TypeError):
        km.save(km.SVC().fit(X, LABELS), path)
    assert (path.read_text(), len(list(tmp_path.iterdir()))) == ("older", 1)


def _archive(model, version=1, **members):
    manifest = {"format": "kernelmethods model", "version": version, "model": model}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("model.json", json.dumps(manifest))
        for name, content in members.items():
            archive.writestr(f"{name[1:]}.npy", content)
    return buffer.getvalue()


def _header(**fields):
    np.lib.format.write_array_header_2_0(buffer := io.BytesIO(), {"fortran_order": False} | fields)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a whole model file"),
        (pickle.dumps(km.SVC()), "not a whole model file"),
        ((RELEASED[0] / "answers.npz").read_bytes(), "not a kernelmethods model"),
        (_archive(None, 2), "version 2.*Upgrade"),
        (_archive({"array": 0}, _0=_header(descr="<f8", shape=(10**12,))), "does not hold"),
        (_archive({"array": 0}, _0=_header(descr="|O", shape=(1,)) + bytes(8)), "not a whole"),
        (_archive({"object": ["Popen", {}]}), "Popen"),
        (_archive({"name": "eval"}), "eval"),
        (_archive({"distribution": ["describe", [], {"dict": []}]}), "not a distribution"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused(content, message, tmp_path):
    (path := tmp_path / "m").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        km.load(path)


def test_damage_is_noticed_or_harmless(tmp_path, rng):
    content, path = (RELEASED[0] / "svc.npz").read_bytes(), tmp_path / "m"
    expected, refused = km.load(RELEASED[0] / "svc.npz").predict_proba(X), 0
    for at in rng.integers(len(content), size=SEEDS):
        for damaged in content[:at], content[:at] + rng.bytes(1) + content[at + 1 :]:
            path.write_bytes(damaged)
            try:
                model = km.load(path)
            except ValueError:
                refused += 1
            else:
                assert_array_equal(model.predict_proba(X), expected)
    assert refused > SEEDS


def _tampered(node, rng):
    """JSON with one value, anywhere in it, replaced by something else."""
    if isinstance(node, dict | list) and node and rng.random() < 0.9:
        key = list(node if isinstance(node, dict) else range(len(node)))[rng.integers(len(node))]
        node[key] = _tampered(node[key], rng)
        return node
    return [None, -1, 0, 10**12, 0.5, "x", [], {}, {"array": int(rng.integers(9))}][rng.integers(9)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["svc", "sparse", "linear", "network", "kde", "discriminant"])
def test_an_edited_model_is_refused_or_at_least_does_not_crash(name, tmp_path, rng):
    with zipfile.ZipFile(RELEASED[0] / f"{name}.npz") as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    outcomes = set()
    for _ in range(SEEDS):
        manifest = json.dumps(_tampered(json.loads(members["model.json"]), rng))
        with zipfile.ZipFile(tmp_path / "m", "w") as archive:
            for member, content in (members | {"model.json": manifest}).items():
                archive.writestr(member, content)
        try:
            model = km.load(tmp_path / "m")
        except ValueError:
            outcomes.add("refused")
            continue
        with contextlib.suppress(Exception):  # reading out of bounds would end the process
            outcomes.add("used" if answers(model, name) else "empty")
    assert outcomes >= {"refused", "used"}


def test_a_damaged_checkpoint_is_refused_or_gives_the_same_search(tmp_path, rng):
    content, path = (RELEASED[0] / "checkpoint.jsonl").read_bytes(), tmp_path / "log"
    expected = search_with(tmp_path / "new").cv_results_["mean_test_score"]
    for at in rng.integers(len(content), size=SEEDS):
        path.write_bytes(
            damaged := content[:at] + bytes([rng.choice(list(b'09e-"{, \xff'))]) + content[at + 1 :]
        )
        try:
            found = search_with(path).cv_results_["mean_test_score"]
        except ValueError:
            assert path.read_bytes() == damaged
        else:
            assert_allclose(found, expected)
