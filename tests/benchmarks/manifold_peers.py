"""The problems of lbfgs.cpp under pymanopt's solvers, where that can be imported."""

import importlib.util
import statistics
import time

import torch
from by_hand import polar_factor


def normal(*sizes):
    return torch.randn(sizes, dtype=torch.float64)


def ica():
    white = polar_factor(normal(2000, 6) ** 3 @ normal(6, 6)) * 2000**0.5
    return lambda x: (white @ x).cosh().log().mean(0).sum(), polar_factor(normal(6, 6))


def diagonalisation():
    axes, noise = polar_factor(normal(12, 12)), 0.01 * normal(10, 12, 12)
    matrices = (axes * normal(10, 1, 12)) @ axes.T + noise + noise.mT
    off_diagonal = 1 - torch.eye(12, dtype=torch.float64)
    return lambda x: (x.T @ matrices @ x * off_diagonal).square().sum(), polar_factor(
        normal(12, 12)
    )


def procrustes():
    a = polar_factor(normal(30, 30)) * torch.logspace(0, -2, 30, dtype=torch.float64)
    b = a @ polar_factor(normal(30, 5))
    return lambda x: (a @ x - b).square().sum(), polar_factor(normal(30, 5))


def brockett():
    half, order = normal(100, 100) / 20, torch.arange(1, 11, dtype=torch.float64)
    a = half + half.T
    return lambda x: (x * (a @ x) * order).sum(), polar_factor(normal(100, 10))


def eigenvectors():
    axes = polar_factor(normal(1000, 1000))
    ranges = [(1, 0.6, 100), (0.5, 0, 900)]
    a = axes * torch.cat([torch.linspace(*r, dtype=torch.float64) for r in ranges]) @ axes.T
    return lambda x: -(x * (a @ x)).sum(), polar_factor(normal(1000, 100))


SEEDS = {ica: 10, diagonalisation: 10, procrustes: 3, brockett: 3, eigenvectors: 3}
SOLVERS = ["ConjugateGradient", "TrustRegions"]


def solve(solver, loss, start):
    """The work, the seconds and the gradient's norm at the end."""
    import pymanopt

    manifold = pymanopt.manifolds.Stiefel(*start.shape)
    by_autograd = pymanopt.Problem(manifold, pymanopt.function.pytorch(manifold)(lambda x: loss(x)))
    work = 0

    def counted(units, result):
        nonlocal work
        work += units
        return result

    plain = pymanopt.function.numpy(manifold)
    problem = pymanopt.Problem(
        manifold,
        plain(lambda x: counted(1, by_autograd.cost(x))),
        euclidean_gradient=plain(lambda x: counted(2, by_autograd.euclidean_gradient(x))),
        euclidean_hessian=plain(lambda x, v: counted(4, by_autograd.euclidean_hessian(x, v))),
    )
    optimizer = getattr(pymanopt.optimizers, solver)(
        verbosity=0, min_gradient_norm=1e-8, max_iterations=5000
    )
    began = time.perf_counter()
    result = optimizer.run(problem, initial_point=start.numpy())
    return work, time.perf_counter() - began, result.gradient_norm


def measure():
    if not importlib.util.find_spec("pymanopt"):
        return {}
    from threadpoolctl import threadpool_limits

    results = {}
    for make, seeds in SEEDS.items():
        for solver in SOLVERS:
            runs = []
            for seed in range(seeds):
                torch.manual_seed(seed)
                with threadpool_limits(1):
                    runs.append(solve(solver, *make()))
            work, seconds, norms = zip(*runs, strict=True)
            results[f"{solver}/{make.__name__}"] = {
                "work": statistics.mean(work),
                "real_time": 1000 * statistics.mean(seconds),
                "worst_norm": max(norms),
            }
    return results
