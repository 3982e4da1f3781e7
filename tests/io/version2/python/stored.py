"""What Python users stored with release 0.2.0 (c0604d8), under which this wrote the files here."""

import contextlib
import pickle
import tempfile
import zipfile
from pathlib import Path

import liestack
import numpy as np
import torch
import torch.distributed.checkpoint as dcp
from liestack.sklearn import RBM, LieAutoencoder, StackClassifier, StackRegressor
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict

FOLDER = Path(__file__).resolve().parent
OPTIMIZERS = {
    "SGD": dict(lr=0.05, momentum=0.9),
    "Adam": dict(lr=0.02, amsgrad=True),
    "AdamW": dict(lr=0.02),
    "RMSprop": dict(lr=0.01, centered=True),
    "Adagrad": dict(lr=0.05),
    "LBFGS": dict(max_iter=1),
}
TABLE = np.sin(np.arange(240.0) ** 2).reshape(60, 4) * [1, 10, 100, 0.1] + 5
LABELS = np.where(TABLE[:, 0] > 5, "high", "low")
ESTIMATORS = {
    "classifier": (lambda: StackClassifier(8, random_state=0), TABLE, LABELS),
    "certified": (lambda: StackClassifier(8, radius=0.1, random_state=0), TABLE, LABELS),
    "regressor": (lambda: StackRegressor(8, layer="rbm", random_state=0), TABLE, TABLE[:, 1]),
    "sparse": (lambda: StackRegressor(8, layer="sparse", random_state=0), TABLE, TABLE[:, :2]),
    "lie": (lambda: LieAutoencoder(2, random_state=0), TABLE, None),
    "rbm": (lambda: RBM(5, random_state=0), (TABLE > 5).astype("f4"), None),
    "gaussian": (lambda: RBM(5, visible_units="gaussian", random_state=0), TABLE, None),
}


def outputs(estimator, X):
    for method in ["predict_proba", "predict", "transform"]:
        if hasattr(estimator, method):
            return getattr(estimator, method)(X)


def new_run(name):
    """The last layer is bfloat16, except under L-BFGS, whose path rounding would change."""
    model = nn.ModuleList([nn.Linear(5, 3), nn.Linear(3, 3), nn.Linear(4, 2)])
    model[2].to(torch.float32 if name == "LBFGS" else torch.bfloat16)
    liestack.make_orthogonal(model)
    liestack.make_orthonormal(model[1])
    return model, getattr(liestack, "Stiefel" + name)(model.parameters(), **OPTIMIZERS[name])


def train(model, optimizer, steps):
    def closure():
        optimizer.zero_grad()
        loss = sum(
            (each.flatten() - torch.arange(each.numel()).sin()).square().sum()
            for each in model.parameters()
        )
        loss.backward()
        return loss

    for _ in range(steps):
        optimizer.step(closure)


def write():
    torch.manual_seed(0)
    for name, (make, X, y) in ESTIMATORS.items():
        estimator = make().fit(X, y)
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps((estimator, outputs(estimator, X))))
    for name in OPTIMIZERS:
        model, optimizer = new_run(name)
        train(model, optimizer, 3)
        torch.save([model.state_dict(), optimizer.state_dict()], FOLDER / f"{name}-state.pt")
        if name in ("AdamW", "LBFGS"):
            torch.save([model, optimizer], FOLDER / f"{name}-objects.pt")
        if name == "AdamW":
            weights, state = get_state_dict(model, optimizer)
            with (
                tempfile.TemporaryDirectory() as parts,
                zipfile.ZipFile(FOLDER / f"{name}-parts.zip", "w", zipfile.ZIP_DEFLATED) as archive,
                contextlib.chdir(parts),
            ):
                dcp.save({"model": weights, "optimizer": state}, checkpoint_id=".")
                for part in Path(parts).iterdir():
                    archive.write(part, part.name)
        train(model, optimizer, 2)
        torch.save(model.state_dict(), FOLDER / f"{name}-resumed.pt")


if __name__ == "__main__":
    write()
