"""What a PyTorch user would write for a feature that no other library has."""

import torch
from torch import nn


def polar_factor(matrix):
    u, _, vh = torch.linalg.svd(matrix, full_matrices=False)
    return u @ vh


def geodesic(x, v):
    """Edelman, Arias and Smith's formula, for a tall `x` and a tangent `v`."""
    a = x.T @ v
    q, r = torch.linalg.qr(v - x @ a)
    generator = torch.cat([torch.cat([a, -r.T], 1), torch.cat([r, torch.zeros_like(a)], 1)])
    return torch.cat([x, q], 1) @ torch.linalg.matrix_exp(generator)[:, : x.shape[1]]


def with_qr(kind, weight, lr):
    """One of torch's optimizers on the tangent gradient of a tall `weight`, and then QR."""
    optimizer = kind([weight], lr)

    def project(*_):
        b = weight.T @ weight.grad
        weight.grad -= weight @ (b + b.T) / 2

    def retract(*_):
        q, r = torch.linalg.qr(weight)
        torch.mul(q, r.diagonal().sign(), out=weight)

    optimizer.register_step_pre_hook(project)
    optimizer.register_step_post_hook(retract)
    return optimizer


def log_likelihood(rbm, rows, steps, chains=100):
    """Of a fitted BernoulliRBM, by annealed importance sampling from its visible biases."""
    weight, visible_bias, hidden_bias = map(
        torch.from_numpy, [rbm.components_, rbm.intercept_visible_, rbm.intercept_hidden_]
    )
    softplus = nn.functional.softplus
    visible, log_weights = visible_bias.sigmoid().expand(chains, -1).bernoulli(), 0
    for step in range(1, steps + 1):
        field = torch.addmm(hidden_bias, visible, weight.T) / steps
        log_weights += (softplus(step * field) - softplus((step - 1) * field)).sum(1)
        hidden = (step * field).sigmoid().bernoulli()
        visible = visible_bias.addmm(hidden, weight, alpha=step / steps).sigmoid().bernoulli()
    log_start = softplus(visible_bias).sum() + softplus(torch.zeros_like(hidden_bias)).sum()
    log_partition = log_start + log_weights.logsumexp(0) - torch.tensor(chains).log()
    x = torch.from_numpy(rows)
    return x @ visible_bias + softplus(x @ weight.T + hidden_bias).sum(1) - log_partition


def fit_orthonormal_classifier(make, widths, rows, labels, epochs, batch_size):
    """`make` is one of from_python.py's trainers. The head is orthonormal too, as ours is."""
    x, y = torch.from_numpy(rows), torch.from_numpy(labels)
    widths = [x.shape[1], *widths, int(y.max()) + 1]
    shapes = list(zip(widths[1:], widths, strict=False))
    # The peers take only wide starts, so a layer that widens is kept transposed.
    weights, optimizer = make([nn.init.orthogonal_(torch.empty(sorted(s))) for s in shapes], 2e-3)
    biases = [nn.Parameter(torch.zeros(outputs)) for outputs, _ in shapes]
    optimizers = [optimizer, torch.optim.Adam(biases, fused=True)]
    for _ in range(epochs):
        for batch in torch.randperm(len(y)).split(batch_size):
            z = x[batch]
            for layer, (weight, bias) in enumerate(zip(weights(), biases, strict=True)):
                weight = weight.T if weight.shape != shapes[layer] else weight
                z = nn.functional.linear(z.sigmoid() if layer else z, weight, bias)
            nn.functional.cross_entropy(z, y[batch]).backward()
            for each in optimizers:
                each.step()
                each.zero_grad()
