"""A convolutional and a dense network, trained for equal times and certified at a radius of 0.5.

Usage: certified_convolutions.py FOLDER [--seconds 300] [--validate]

FOLDER holds the four gzipped files of Fashion-MNIST, by Han Xiao, Kashif Rasul and Roland Vollgraf.
Debian's package dataset-fashion-mnist puts them in /usr/share/datasets/fashion-mnist.
"""

import argparse
import gzip
import time
from pathlib import Path

import liestack
import torch
from liestack.nn import MaxMin, OrthogonalConv2d
from torch import Tensor, nn

RADIUS = 0.5


def read(folder: Path, part: str) -> tuple[Tensor, Tensor]:
    def numbers(name: str, header: int) -> Tensor:
        content = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(content[header:]), dtype=torch.uint8)

    return numbers("images-idx3", 16).view(-1, 1, 28, 28) / 255, numbers("labels-idx1", 8).long()


def dense_layers(inputs: int, depth: int, width: int = 256) -> nn.Sequential:
    layers = nn.Sequential(nn.Flatten(), nn.Linear(inputs, width), MaxMin())
    for _ in range(depth - 1):
        square = nn.Linear(width, width)
        nn.init.eye_(square.weight)  # A deep network trains better from the identity.
        layers.extend([square, MaxMin()])
    layers.append(nn.Linear(width, 10))
    liestack.make_orthonormal(layers)
    return layers


def convolutional() -> nn.Sequential:
    return nn.Sequential(
        *(OrthogonalConv2d(1, 32, 4, stride=4), MaxMin()),
        *(OrthogonalConv2d(32, 32, 3), MaxMin()),
        *(OrthogonalConv2d(32, 16, 3), MaxMin()),
        dense_layers(16 * 7 * 7, depth=2),
    )


def train(network: nn.Module, images: Tensor, labels: Tensor, seconds: float) -> int:
    """The rate falls to 0 as the time runs out. It returns the number of steps."""
    optimizer = liestack.StiefelAdam(network.parameters(), retraction="polar")
    end, steps = time.monotonic() + seconds, 0
    while (left := end - time.monotonic()) > 0:
        rows = torch.randint(len(images), (256,))
        optimizer.param_groups[0]["lr"] = 5e-3 * left / seconds
        optimizer.zero_grad()
        torch.autograd.backward(liestack.radius_loss(network, images[rows], labels[rows], RADIUS))
        optimizer.step()
        steps += 1
    return steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=300, help="of training, for each network")
    parser.add_argument("--validate", action="store_true", help="score on held-out training images")
    arguments = parser.parse_args()
    images, labels = read(arguments.folder, "train")
    test_images, test_labels = read(arguments.folder, "t10k")
    if arguments.validate:
        (images, test_images), (labels, test_labels) = images.split(50_000), labels.split(50_000)

    torch.manual_seed(0)
    for name, network in [("convolutional", convolutional()), ("dense", dense_layers(784, 6))]:
        steps = train(network, images, labels, arguments.seconds)
        with torch.no_grad():
            is_right = network(test_images).argmax(1) == test_labels
        is_certified = is_right & (liestack.certified_radius(network, test_images) >= RADIUS)
        print(
            f"{name}: {steps} steps, bound {liestack.lipschitz_bound(network, images):.5f}, "
            f"{is_right.float().mean():.2%} right, {is_certified.float().mean():.2%} certified"
        )


if __name__ == "__main__":
    main()
