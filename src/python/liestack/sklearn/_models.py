"""The core's models as attributes of an estimator: seeded, pickled, and shown while they train."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar, cast

import numpy as np
import torch
from sklearn.utils import check_random_state
from torch import Tensor
from tqdm.auto import tqdm

from liestack import _core
from liestack.sklearn._data import empty_of

_Fit = TypeVar("_Fit", bound=Callable[..., Any])


def draw_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))


def all_or_nothing(fit: _Fit) -> _Fit:
    """After an error or Ctrl-C in `fit`, the estimator has the attributes that it had before."""

    @wraps(fit)
    def guarded(estimator: Any, *arguments: Any, **keywords: Any) -> Any:
        before = vars(estimator).copy()
        try:
            with torch.inference_mode(False):
                return fit(estimator, *arguments, **keywords)
        except BaseException:
            estimator.__dict__ = before
            raise

    return cast(_Fit, guarded)


@contextmanager
def _file() -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        yield Path(folder) / "model.pt"


class Layer:
    """A layer that pickles in liestack's own file format, which later versions read."""

    def __init__(
        self, kind: str, inputs: int, hidden: int, like: Tensor, seed: int, options: dict[str, Any]
    ) -> None:
        self._recipe = kind, inputs, hidden, seed, options
        self.core = _core.Layer(kind, inputs, hidden, options, seed)
        self.core.to(like)

    @property
    def options(self) -> dict[str, Any]:
        return self._recipe[-1]

    def with_options(self, options: dict[str, Any]) -> "Layer":
        """A layer with other options, and with each tensor of this one that it has a place for."""
        kind, inputs, hidden, seed, _ = self._recipe
        other = Layer(kind, inputs, hidden, self.like, seed, options)
        own = self.core.tensors()
        for name, tensor in other.core.tensors().items():
            if name in own and own[name].shape == tensor.shape:
                tensor.detach().copy_(own[name].detach())
        return other

    @property
    def like(self) -> Tensor:
        return next(iter(self.core.tensors().values())).new_empty(0)

    def __getitem__(self, name: str) -> Any:
        return self.core.tensors()[name].detach().numpy()

    def __getstate__(self) -> tuple[Any, ...]:
        with _file() as path:
            self.core.save(bytes(path))
            return self._recipe, str(self.like.dtype).removeprefix("torch."), path.read_bytes()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        (kind, inputs, hidden, seed, options), dtype, content = state
        Layer.__init__(self, kind, inputs, hidden, empty_of(getattr(torch, dtype)), seed, options)
        with _file() as path:
            path.write_bytes(content)
            self.core.load(bytes(path))


class Stack:
    """A stack that pickles likewise."""

    def __init__(self, core: _core.Stack) -> None:
        self.core = core

    def __getstate__(self) -> bytes:
        with _file() as path:
            self.core.save(bytes(path))
            return path.read_bytes()

    def __setstate__(self, content: bytes) -> None:
        with _file() as path:
            path.write_bytes(content)
            self.core = _core.load_stack(bytes(path))


@contextmanager
def progress_bars(verbose: int) -> Iterator[Callable[[str, int, int, float], None] | None]:
    """A callback that shows one bar for each stage of training; None unless `verbose`."""
    bars: dict[str, Any] = {}

    def show(stage: str, step: int, steps: int, loss: float) -> None:
        if stage not in bars:
            for finished in bars.values():
                finished.close()
            bars[stage] = tqdm(desc=stage, total=steps, unit="step")
        bars[stage].set_postfix_str(f"loss {loss:.4g}", refresh=False)
        bars[stage].update(step - bars[stage].n)

    try:
        yield show if verbose else None
    finally:
        for bar in bars.values():
            bar.close()
