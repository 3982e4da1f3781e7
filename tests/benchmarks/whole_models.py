"""The optimizer's step for all weights of a model, on a device, beside POGO's if it is installed.

Usage: whole_models.py DEVICE
"""

import importlib.util
import math
import statistics
import sys

import liestack
import torch
from peers import seconds_of
from torch import nn

# As (count, outputs, inputs).
MODELS = {
    "MNIST perceptron": [(1, 256, 784), (1, 128, 256)],
    "Small transformer": [(24, 256, 256), (12, 256, 1024)],
    "ViT-Base or BERT": [(48, 768, 768), (24, 768, 3072)],
    "Llama, 4 layers of 2,048": [(8, 2048, 2048), (8, 512, 2048), (12, 2048, 5632)],
    "4,096 rotations of 32×32": [(4096, 32, 32)],
}


def starts_of(model, device):
    return [
        torch.linalg.qr(torch.randn(inputs, outputs, device=device))[0].T.repeat(count, 1, 1)
        for count, outputs, inputs in model
    ]


def by_liestack(starts, kind, lr, retraction="polar"):
    """Each matrix is a parameter, as in a real model, unless there are thousands."""
    weights = []
    for stack in starts:
        for each in [stack] if len(stack) > 1000 else stack:
            weights.append(nn.Parameter(each.clone()))
            liestack.make_orthonormal(weights[-1], stack=len(each) if each.dim() == 3 else 1)
    return weights, kind(weights, lr, retraction=retraction)


def by_pogo(starts, base, lr):
    """Equal matrices are one stacked parameter, which is POGO's fastest form."""
    import pogo.base

    weights = [nn.Parameter(stack.clone()) for stack in starts]
    return weights, pogo.POGO(weights, getattr(pogo.base, base)(), lr)


def milliseconds_of_step(weights, optimizer):
    def seconds():
        for weight in weights:  # Of spectral norm 1.
            weight.grad = torch.randn_like(weight) / sum(size**0.5 for size in weight.shape[-2:])
        weights[-1].grad.sum().item()  # Waits for the device.
        return seconds_of(lambda: (optimizer.step(), weights[-1].flatten()[0].item()))

    seconds()
    return 1000 * statistics.median(seconds() for _ in range(1 if seconds() > 0.3 else 9))


def main(device):
    print("| Model | Rule | Geodesic, ms | Polar, ms | POGO, ms | Speed-up |")
    print("|---|---|--:|--:|--:|--:|")
    rules = [
        ("SGD", liestack.StiefelSGD, 0.03, "SGD"),
        ("Adam", liestack.StiefelAdam, 3e-4, "VectorAdam"),
    ]
    for name, model in MODELS.items():
        if device == "cpu" and sum(map(math.prod, model)) > 10**7:
            continue  # A step would take seconds.
        starts = starts_of(model, device)
        for rule, kind, lr, base in rules:
            geodesic = milliseconds_of_step(*by_liestack(starts, kind, lr, "geodesic"))
            ours = milliseconds_of_step(*by_liestack(starts, kind, lr))
            cells = "|"
            if importlib.util.find_spec("pogo"):
                theirs = milliseconds_of_step(*by_pogo(starts, base, 0.03))
                cells = f"{theirs:.2f} | {theirs / ours:.2f}"
            print(f"| {name} | {rule} | {geodesic:.2f} | {ours:.2f} | {cells} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
