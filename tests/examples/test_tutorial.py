import re
from pathlib import Path

import pytest
from conftest import succeed

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()


def blocks(language):
    return "".join(re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL))


def test_the_tutorial_prints_what_it_shows_and_python_runs_its_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rounding = {"accuracy": 0.02, "orthogonality error": 5e-6}
    printed, shown = succeed("tutorial").splitlines(), blocks("text").splitlines()
    for ours, theirs in zip(printed, shown, strict=True):
        (label, value), (shown_label, shown_value) = ours.rsplit(" ", 1), theirs.rsplit(" ", 1)
        assert label == shown_label
        if label in rounding:
            assert float(value) == pytest.approx(float(shown_value), abs=rounding[label])
        else:
            assert value == shown_value
    assert blocks("python")
    exec(blocks("python"), {})
