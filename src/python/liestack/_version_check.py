"""PyTorch has no stable binary interface, so another version would crash or fail to link."""

from importlib.resources import files

import torch

_built_for = files("liestack").joinpath("built-for.txt").read_text().strip()

if torch.__version__.split("+")[0] != _built_for.split("+")[0]:
    raise ImportError(
        f"liestack was built for PyTorch {_built_for}, but this is {torch.__version__}. Build it "
        "again: pip install --no-build-isolation --no-cache-dir --force-reinstall --no-deps SOURCE"
    )
