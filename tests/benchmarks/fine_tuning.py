"""examples/orthogonal_fine_tuning.py beside peft's OFT and LoRA, on Python's own help texts.

Each method takes the best of three rates on validation text, and is scored on other text.
"""

import copy
import sys
from pathlib import Path
from pydoc_data.topics import topics

import liestack
import peft
import torch
from peers import seconds_of
from torch import nn
from transformers import AutoModelForCausalLM

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
import orthogonal_fine_tuning as example  # noqa: E402

STEPS = 40
LAYERS = ["c_attn", "c_proj", "c_fc"]


def by_liestack(model, lr):
    return model, liestack.StiefelAdam(example.add_rotations(model), lr)


def by_peft(config):
    def make(model, lr):
        for name, layer in list(model.named_modules()):  # Its OFT does not take GPT-2's own layers.
            if name.endswith(tuple(LAYERS)):
                linear = nn.Linear(*layer.weight.shape)
                linear.load_state_dict({"weight": layer.weight.T, "bias": layer.bias})
                model.set_submodule(name, linear)
        model = peft.get_peft_model(model, config).eval()
        return model, torch.optim.Adam([p for p in model.parameters() if p.requires_grad], lr)

    return make


METHODS = {
    "liestack": (by_liestack, [1e-3, 3e-3, 1e-2]),
    "peft's OFT": (
        by_peft(peft.OFTConfig(oft_block_size=32, target_modules=LAYERS)),
        [5e-4, 1.5e-3, 5e-3],
    ),
    "peft's LoRA": (by_peft(peft.LoraConfig(r=8, target_modules=LAYERS)), [1e-3, 3e-3, 1e-2]),
}


def main():
    # Some topics repeat parts of others, so each paragraph counts once.
    paragraphs = dict.fromkeys(part for text in topics.values() for part in text.split("\n\n"))
    batches = example.read_batches("\n\n".join(paragraphs))
    training, validation, test = batches[:-48], batches[-48:-24:4], batches[-24::2]
    pretrained = AutoModelForCausalLM.from_pretrained(example.MODEL)
    print(f"Pretrained: loss {example.loss_on(pretrained, test):.3f}")
    chosen = {}
    for name, (make, rates) in METHODS.items():
        runs = []
        for lr in rates:
            torch.manual_seed(0)
            model, optimizer = make(copy.deepcopy(pretrained), lr)
            example.train(model, optimizer, training, STEPS)
            runs.append((example.loss_on(model, validation), lr, model, optimizer))
        _, lr, model, optimizer = min(runs)
        chosen[name] = model, optimizer
        print(f"{name}: rate {lr}, loss {example.loss_on(model, test):.3f}", flush=True)
    times = {name: [] for name in chosen}
    for _ in range(9):
        for name, run in chosen.items():
            times[name].append(seconds_of(lambda run=run: example.train(*run, training, 1)))
    for name, seconds in times.items():
        print(f"{name}: {1000 * sorted(seconds)[4]:.0f} ms per step")


if __name__ == "__main__":
    main()
