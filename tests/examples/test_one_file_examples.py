import re

from conftest import succeed


def number_after(label, output):
    return float(re.search(re.escape(label) + r" ([-+.e\d]+)", output)[1])


def test_the_drop_in_learns_with_orthonormal_filters():
    output = succeed("drop_in")
    assert number_after("accuracy", output) > 0.9
    assert number_after("orthogonality error", output) < 5e-6


def test_the_eigenvectors_match_eigh():
    output = succeed("eigenvectors")
    assert number_after("eigenvector error against linalg_eigh", output) < 1e-6


def test_ica_finds_every_source_by_a_rotation():
    output = succeed("ica")
    assert number_after("with its output", output) > 0.99
    assert number_after("determinant", output) == 1


def test_the_orthogonal_rnn_solves_a_short_copy_task():
    output = succeed("copy_task", 20, 150)
    assert max(map(float, re.findall(r"orthogonal.*recalled (\S+)", output))) > 0.95


def test_the_rbms_sequences_have_the_planted_pair_correlations():
    output = succeed("sequences")
    assert number_after("samples", output) > number_after("training sequences", output) - 0.05 > 0.8


def test_the_rbm_learns_bars_and_stripes():
    output = succeed("rbm")
    exact = number_after("exact log-likelihood", output)
    assert exact > -5
    assert abs(number_after("AIS log-likelihood", output) - exact) < 0.1
    assert number_after("valid samples", output) > 0.7
