"""What a PyTorch user would write in place of `mnist train --method plain --epochs 3`.

Usage: plain_pytorch.py MNIST_FOLDER [MODEL]. With a TorchScript model, it only scores that.
"""

import gzip
import sys
from pathlib import Path

import torch
from torch import nn


def read_digits(folder, part):
    def read(stem, header):
        data = next(Path(folder).glob(f"{part}-{stem}*ubyte*")).read_bytes()
        data = gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
        return torch.frombuffer(bytearray(data[header:]), dtype=torch.uint8)

    return read("images", 16).view(-1, 784) / 255, read("labels", 8).long()


def train(images, labels):
    model = nn.Sequential(
        *(nn.Dropout(0.05), nn.Linear(784, 256), nn.ReLU()),
        *(nn.Dropout(0.1), nn.Linear(256, 128), nn.ReLU()),
        *(nn.Dropout(0.1), nn.Linear(128, 10)),
    )
    optimizer = torch.optim.Adam(model.parameters(), 2e-3, fused=True)
    for _ in range(3):
        for rows in torch.randperm(len(labels)).split(256):
            optimizer.zero_grad()
            nn.functional.cross_entropy(
                model(images[rows]), labels[rows], label_smoothing=0.1
            ).backward()
            optimizer.step()
    return model.eval()


def main(folder, saved=None):
    model = torch.jit.load(saved) if saved else train(*read_digits(folder, "train"))
    images, labels = read_digits(folder, "t10k")
    with torch.no_grad():
        print((model(images).argmax(1) == labels).float().mean().item())


if __name__ == "__main__":
    main(*sys.argv[1:])
