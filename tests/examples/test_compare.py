import csv
import json
import re
import struct

from conftest import read_mnist, run, succeed
from test_resume import start, wait_for


def verdicts_in(page):
    return re.findall("<b>(Holds|Does not hold|Undecided)</b>", page)


def test_a_stopped_comparison_goes_on_to_a_self_contained_report(tmp_path):
    """On 24 digits cropped to 16×16, which makes every step cheap."""
    for prefix, count in [("train", 24), ("t10k", 500)]:
        pixels = read_mnist(f"{prefix}-images")
        rows = (784 * i + 28 * y + 6 for i in range(count) for y in range(6, 22))
        (tmp_path / f"{prefix}-images-idx3-ubyte").write_bytes(
            struct.pack(">4I", 0x803, count, 16, 16) + b"".join(pixels[r : r + 16] for r in rows)
        )
        (tmp_path / f"{prefix}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2I", 0x801, count) + read_mnist(f"{prefix}-labels")[:count]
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

    assert "decide nothing" in page and not verdicts_in(page)

    def verdicts_if(autoencoder, others):
        """Of a full comparison in which all trials had these accuracies, before and after."""
        progress = json.loads(quick)
        progress["description"] = full
        for done in list(progress["trials"]):
            experiment, method, setting, _ = done["trial"]
            scores = autoencoder if method == "sae" else others
            done["metrics"].update(zip(["before", "after"], scores, strict=True))
            more = [[setting, 1], [setting, 2]]
            if experiment.startswith("full batches"):
                more = [[each, 0] for each in [20, 30, 35, 40, 45, 200, 300, 400]]
            progress["trials"] += [done | {"trial": [experiment, method, *end]} for end in more]
        (out / "progress.json").write_text(json.dumps(progress))
        succeed("mnist", *command)
        return verdicts_in((out / "report.html").read_text())

    quick = (out / "progress.json").read_text()
    with start(*command, "--overwrite") as process:
        wait_for(process, "sae,")
        process.kill()
    full = json.loads((out / "progress.json").read_text())["description"]

    # The claims: a gain of 10 points; no need of fine-tuning, and fewer iterations, in four forms.
    assert verdicts_if((89.9, 99.9), (85, 85)) == ["Holds"] + 4 * ["Undecided"] + 4 * [
        "Does not hold"
    ]
    assert verdicts_if((80, 81), (99, 99)) == ["Does not hold"] + 8 * ["Holds"]
    assert verdicts_if((86, 95), (80, 96)) == ["Undecided"] + 4 * ["Does not hold"] + 4 * [
        "Undecided"
    ]
