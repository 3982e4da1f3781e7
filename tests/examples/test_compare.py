import csv
import json
import re
import struct

from conftest import read_mnist, run, succeed
from test_resume import start, wait_for


def test_a_stopped_comparison_goes_on_to_a_self_contained_report(tmp_path):
    """On 24 digits cropped to 16×16, which makes every step cheap."""
    for prefix in ["train", "t10k"]:
        pixels = read_mnist(f"{prefix}-images")
        rows = (784 * i + 28 * y + 6 for i in range(24) for y in range(6, 22))
        (tmp_path / f"{prefix}-images-idx3-ubyte").write_bytes(
            struct.pack(">4I", 0x803, 24, 16, 16) + b"".join(pixels[r : r + 16] for r in rows)
        )
        (tmp_path / f"{prefix}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2I", 0x801, 24) + read_mnist(f"{prefix}-labels")[:24]
        )
    out = tmp_path / "out"
    command = ["compare", "--data", tmp_path, "--out", out]
    with start(*command, "--quick") as process:
        wait_for(process, "sae, 15,")
        process.kill()
    assert "has quick true, not false" in run("mnist", *command).stderr
    assert "sae, 10," not in succeed("mnist", *command, "--quick")

    with (out / "results.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["metric"] == "after"]
    lie_runs = sum(row["experiment"].startswith("full batches") for row in rows)
    assert lie_runs == 7 * 5 + 3
    assert sum(row["experiment"] == "rules" for row in rows) == 3 * 2 + 2
    page = (out / "report.html").read_text()
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}

    def verdicts_if(autoencoder, others):
        """With these accuracies, before and after fine-tuning, as the results of all trials."""
        progress = json.loads((out / "progress.json").read_text())
        for trial in progress["trials"]:
            scores = autoencoder if trial["trial"][1] == "sae" else others
            trial["metrics"].update(zip(["before", "after"], scores, strict=True))
        (out / "progress.json").write_text(json.dumps(progress))
        succeed("mnist", *command, "--quick")
        found = re.findall("<b>(Holds|Does not hold)</b>", (out / "report.html").read_text())
        return [verdict == "Holds" for verdict in found]

    # The claims: a gain of 10 points; no need of fine-tuning, and fewer iterations, in four forms.
    assert verdicts_if((80, 90), (80, 96)) == [True] + 4 * [False] + 4 * [True]
    assert verdicts_if((95, 96), (89, 90)) == [False] + 4 * [True] + 4 * [False]
