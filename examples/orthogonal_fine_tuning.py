"""Orthogonal fine-tuning (Qiu et al. 2023) of distilgpt2 on a text file.

Tagging a pretrained weight would move it, and ruin the model. So each weight stays frozen, and its
inputs are turned by a rotation that starts as the identity. At the end the two are multiplied, and
the result is an ordinary model. It needs `pip install transformers`.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import liestack
import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"


class Rotated(nn.Module):
    """One of GPT-2's layers, whose weight is [in, out], after a block-diagonal rotation."""

    def __init__(self, layer: Any, block: int) -> None:
        super().__init__()
        self.layer = layer
        count = len(layer.weight) // block
        self.rotation = nn.Parameter(torch.eye(block).to(layer.weight).repeat(count, 1, 1))
        liestack.make_orthonormal(self.rotation, stack=count)

    def forward(self, x: Tensor) -> Any:
        blocks = x.unflatten(-1, self.rotation.shape[:2])
        return self.layer(torch.einsum("...bi,bij->...bj", blocks, self.rotation).flatten(-2))

    @torch.no_grad()
    def merged(self) -> Any:
        weight = self.layer.weight
        weight.copy_((self.rotation @ weight.unflatten(0, self.rotation.shape[:2])).flatten(0, 1))
        return self.layer


def add_rotations(model: nn.Module, block: int = 32) -> list[nn.Parameter]:
    model.requires_grad_(False)
    for name, layer in list(model.named_modules()):
        if name.endswith(("c_attn", "c_proj", "c_fc")):
            model.set_submodule(name, Rotated(layer, block))
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def merge_rotations(model: nn.Module) -> None:
    for name, layer in list(model.named_modules()):
        if isinstance(layer, Rotated):
            model.set_submodule(name, layer.merged())
    model.requires_grad_(True)


def read_batches(text: str) -> Tensor:
    """Batches of 4 rows of 64 tokens, in the text's order."""
    tokens = AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt", verbose=False)
    row: Tensor = tokens["input_ids"][0]
    return row[: len(row) // 256 * 256].view(-1, 4, 64)


def train(model: nn.Module, optimizer: torch.optim.Optimizer, batches: Tensor, steps: int) -> None:
    rows = batches.flatten(0, 1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for chosen in torch.randint(len(rows), (steps, 4), generator=torch.Generator().manual_seed(0)):
        optimizer.zero_grad()
        model(rows[chosen], labels=rows[chosen]).loss.backward()
        optimizer.step()
        schedule.step()


@torch.no_grad()
def loss_on(model: nn.Module, batches: Iterable[Tensor]) -> float:
    return torch.stack([model(batch, labels=batch).loss for batch in batches]).mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="in UTF-8; its end is held out")
    parser.add_argument("out", type=Path, help="the folder for the fine-tuned model")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--lr", type=float, default=3e-3)
    arguments = parser.parse_args()
    batches = read_batches(arguments.text.read_text(encoding="utf-8-sig"))
    if len(batches) < 10:
        parser.error(f"{arguments.text} has fewer than 2,560 tokens")
    held = min(16, len(batches) // 10)

    model = AutoModelForCausalLM.from_pretrained(MODEL)
    print(f"loss before: {loss_on(model, batches[-held:]):.3f}")
    optimizer = liestack.StiefelAdam(add_rotations(model), arguments.lr)
    train(model, optimizer, batches[:-held], arguments.steps)
    merge_rotations(model)
    print(f"loss after: {loss_on(model, batches[-held:]):.3f}")
    model.save_pretrained(arguments.out)
    AutoTokenizer.from_pretrained(MODEL).save_pretrained(arguments.out)


if __name__ == "__main__":
    main()
