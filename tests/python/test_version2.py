"""What Python users stored with release 0.2.0 opens, and goes on as it did there."""

import pickle
import runpy
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

FOLDER = Path(__file__).parents[1] / "io/version2/python"
stored = SimpleNamespace(**runpy.run_path(FOLDER / "stored.py"))


@pytest.mark.parametrize("name", stored.ESTIMATORS)
def test_a_pickled_estimator_predicts_as_it_did_and_refits_as_a_new_one(name):
    make, X, y = stored.ESTIMATORS[name]
    estimator, expected = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    np.testing.assert_allclose(stored.outputs(estimator, X), expected, rtol=1e-5, atol=1e-6)
    if hasattr(estimator, "partial_fit"):
        exact = estimator.log_likelihood(X, exact=True)
        np.testing.assert_allclose(
            estimator.log_likelihood(X, exact=False, steps=1000), exact, atol=0.1
        )
        assert not np.array_equal(estimator.partial_fit(X).transform(X), expected)
    brief = {name: 2 for name in estimator.get_params() if name.endswith("epochs")}
    if hasattr(estimator, "partial_fit"):  # It keeps the defaults of its release.
        brief = {"batch_size": 10, "n_iter": 10, "centred": False}
    refitted, new = (each.set_params(**brief).fit(X, y) for each in [estimator, make()])
    np.testing.assert_array_equal(stored.outputs(refitted, X), stored.outputs(new, X))


def assert_resumes(name, model, optimizer):
    stored.train(model, optimizer, 2)
    torch.testing.assert_close(model.state_dict(), torch.load(FOLDER / f"{name}-resumed.pt"))


@pytest.mark.parametrize("name", stored.OPTIMIZERS)
def test_a_state_dict_resumes(name):
    model, optimizer = stored.new_run(name)
    weights, state = torch.load(FOLDER / f"{name}-state.pt")
    model.load_state_dict(weights)
    optimizer.load_state_dict(state)
    assert_resumes(name, model, optimizer)


@pytest.mark.parametrize("name", ["AdamW", "LBFGS"])
def test_a_pickled_model_and_optimizer_resume(name):
    assert_resumes(name, *torch.load(FOLDER / f"{name}-objects.pt", weights_only=False))


def test_a_distributed_checkpoint_resumes(tmp_path):
    with zipfile.ZipFile(FOLDER / "AdamW-parts.zip") as archive:
        archive.extractall(tmp_path)
    model, optimizer = stored.new_run("AdamW")
    weights, state = get_state_dict(model, optimizer)
    dcp.load({"model": weights, "optimizer": state}, checkpoint_id=tmp_path)
    set_state_dict(model, optimizer, model_state_dict=weights, optim_state_dict=state)
    assert_resumes("AdamW", model, optimizer)
