"""Small configurations of real architectures. .ci/pip-install brings transformers."""

import subprocess
import sys
import warnings
from pathlib import Path

import liestack
import pytest
import torch
from torch import nn

transformers = pytest.importorskip("transformers")
if not transformers.is_torch_available():
    pytest.skip("this transformers needs a newer PyTorch", allow_module_level=True)

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT = SIZES | {"intermediate_size": 48, "vocab_size": 96, "tie_word_embeddings": True}
GROUPED = TEXT | {"num_key_value_heads": 2}
MODELS = {
    "GPT2LMHeadModel": SIZES | {"vocab_size": 96, "bos_token_id": 0, "eos_token_id": 0},
    "LlamaForCausalLM": GROUPED,
    "BertForMaskedLM": TEXT,
    "ViTForImageClassification": SIZES | {"intermediate_size": 48, "image_size": 32},
    "MixtralForCausalLM": GROUPED,
    "DbrxForCausalLM": {
        **{"d_model": 32, "n_heads": 4, "n_layers": 2, "vocab_size": 96},
        "attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0},
        "ffn_config": {"ffn_hidden_size": 48, "hidden_size": 32},
    },
}


def small(name):
    kind = getattr(transformers, name)
    return kind(kind.config_class(**MODELS[name]))


def drift(matrices):
    rows = nn.functional.normalize(matrices.detach().double(), dim=-1)
    return (rows @ rows.mT - torch.eye(rows.shape[-2])).abs().max()


@pytest.mark.parametrize("name", MODELS)
def test_one_line_tags_nearly_all_matrices_and_names_the_rest(name):
    model = small(name)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        names = liestack.make_orthogonal(model)
    tables = {id(each.weight) for each in model.modules() if isinstance(each, nn.Embedding)}
    matrices = {
        key: value.numel()
        for key, value in model.named_parameters()
        if value.squeeze().dim() > 1 and id(value) not in tables
    }
    assert set(names) <= set(matrices)
    assert sum(map(matrices.get, names)) >= 0.95 * sum(matrices.values())
    free = set(matrices) - set(names)
    said = [str(each.message) for each in caught if "stay free" in str(each.message)]
    assert len(said) == bool(free) and all(key in said[0] for key in free)


def test_gpt2s_outputs_are_its_columns():
    model = small("GPT2LMHeadModel")
    liestack.make_orthogonal(model)
    attention = model.transformer.h[0].attn
    assert drift(attention.c_proj.weight.T) < 1e-6 < 0.01 < drift(attention.c_proj.weight)
    liestack.make_orthogonal(attention.c_attn.weight, stack=3)
    assert drift(torch.stack(attention.c_attn.weight.chunk(3, dim=1)).mT) < 1e-6


def trained(folder, resumed_from=None):
    transformers.set_seed(0)
    model = small("GPT2LMHeadModel")
    liestack.make_orthogonal(model)
    arguments = transformers.TrainingArguments(
        folder, max_steps=6, save_steps=3, learning_rate=0.01, use_cpu=True, report_to=[]
    )
    transformers.Trainer(
        model,
        arguments,
        train_dataset=[{"input_ids": row, "labels": row} for row in torch.randint(96, (64, 10))],
        optimizer_cls_and_kwargs=(liestack.StiefelAdamW, {"lr": 0.01}),
    ).train(resume_from_checkpoint=resumed_from)
    return model.eval()


def test_the_trainer_resumes_bit_for_bit_and_its_model_loads_without_liestack(tmp_path):
    model = trained(tmp_path / "whole")
    resumed = trained(tmp_path / "resumed", tmp_path / "whole/checkpoint-3")
    assert all(map(torch.equal, model.parameters(), resumed.parameters()))
    assert drift(model.transformer.h[1].mlp.c_proj.weight.T) < 2e-6
    model.save_pretrained(tmp_path / "model")
    code = f"""
import sys; sys.modules["liestack"] = None
import torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained({str(tmp_path / "model")!r})
torch.save(model(torch.arange(9)[None]).logits, {str(tmp_path / "logits.pt")!r})
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    torch.testing.assert_close(
        torch.load(tmp_path / "logits.pt"), model(torch.arange(9)[None]).logits
    )


def test_the_example_starts_as_the_model_learns_and_merges_without_a_change(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    import orthogonal_fine_tuning as example

    model, batches = small("GPT2LMHeadModel").eval(), torch.randint(9, (2, 4, 16))
    layer = model.transformer.h[0].mlp.c_fc
    before, angles = example.loss_on(model, batches), (layer.weight.T @ layer.weight).detach()
    optimizer = liestack.StiefelAdam(example.add_rotations(model, block=8), 0.03)
    assert example.loss_on(model, batches) == pytest.approx(before, abs=1e-6)
    example.train(model, optimizer, batches, 20)
    after = example.loss_on(model, batches)
    example.merge_rotations(model)
    assert (
        example.loss_on(model, batches) == pytest.approx(after, abs=1e-5) and after < before - 0.02
    )
    torch.testing.assert_close(layer.weight.T @ layer.weight, angles)
