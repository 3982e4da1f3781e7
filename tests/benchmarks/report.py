"""Usage: report.py BENCHMARKS FOLDER. Measures, and writes table.md and step-cost.svg."""

import json
import math
import subprocess
import sys
from pathlib import Path

import peers

SHAPES = [f"{m}x{n}" for m, n in peers.SHAPES]
OURS = {"sgd": "StiefelSGD", "momentum": "StiefelSGD, momentum", "adam": "StiefelAdam"}
RIVALS = {
    "newton_schulz": "One Newton–Schulz step",
    "qr": "QR",
    "cayley": "Cayley",
    "dense": "The paper's dense formula",
    "pogo": "POGO",
    "geoopt_qr": "geoopt, QR",
    "geoopt_exact": "geoopt, exact",
    "parametrization": "PyTorch's orthogonal",
}


def run_benchmarks(program, folder):
    output = folder / "benchmarks.json"
    subprocess.run([program, f"--benchmark_out={output}"], check=True)
    runs = json.loads(output.read_text())["benchmarks"]
    return {run["name"].split("/iterations")[0]: run for run in runs}


def step_costs(results, method, threads=1):
    return [results.get(f"step/{method}/{s}/threads:{threads}", {}).get("ratio") for s in SHAPES]


def number(value):
    return "" if value is None else f"{value:.1f}" if value < 100 else f"{value:,.0f}"


def eigen_cell(results, method, n):
    run = results.get(f"eigen/{method}/1000x{n}", {})
    if "steps" not in run:
        return "not reached" if run else ""
    return f"{1000 * run['seconds']:.0f} ms ({run['steps']:.0f})"


def table(results):
    rows = [["Method", *(s.replace("x", "×") for s in SHAPES), "Eigen 1000×10", "Eigen 1000×100"]]
    rows.append(["---"] + ["--:"] * 6)
    for method, title in (OURS | RIVALS).items():
        costs = [number(cost) for cost in step_costs(results, method)]
        if method in OURS:
            pairs = zip(costs, step_costs(results, method, 2), strict=True)
            costs = [f"{one} / {number(two)}" for one, two in pairs]
        if any(costs):
            rows.append([title, *costs, *(eigen_cell(results, method, n) for n in [10, 100])])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def other_figures(results):
    lines = []
    for name, run in results.items():
        kind, *rest = name.split("/")
        if kind in ["small", "low_rank"]:
            lines.append(f"{name}: {run['real_time']:.2f} ms, {run['speedup']:.1f} times faster")
        elif kind == "scale":
            lines.append(f"{name}: {run['seconds']:.3f} s, {run['megabytes']:.0f} MB")
        elif kind in ["rbm", "files"] or (kind == "step" and rest[1] not in SHAPES):
            lines.append(f"{name}: {run['ratio']:.2f}")
    return "".join(f"- {line}\n" for line in lines)


def chart(results):
    """One panel of bars per shape, on a logarithmic axis that ends at 100 units."""
    titles = OURS | RIVALS
    methods = [method for method in titles if any(step_costs(results, method))]
    height = 58 + 20 * len(methods)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 {height}" font-size="12" '
        'font-family="sans-serif"><rect width="100%" height="100%" fill="white"/>',
        f'<text x="175" y="{height - 8}" fill="#555">Cost of a step in m×n×n products, on one '
        "thread. Logarithmic from 1, cut at 100. Shorter is faster.</text>",
    ]
    for column, shape in enumerate(SHAPES):
        label = shape.replace("x", "×")
        parts.append(f'<text x="{175 + 170 * column}" y="18" font-weight="bold">{label}</text>')
    for row, method in enumerate(methods):
        y = 28 + 20 * row
        colour = "#0050a0" if method in OURS else "#b0b0b0"
        parts.append(f'<text x="167" y="{y + 12}" text-anchor="end">{titles[method]}</text>')
        for column, cost in enumerate(step_costs(results, method)):
            x, width = 175 + 170 * column, 60 * math.log10(min(cost, 100))
            parts.append(
                f'<rect x="{x}" y="{y}" width="{width:.0f}" height="15" fill="{colour}"/>'
                f'<text x="{x + width + 4:.0f}" y="{y + 12}">{number(cost)}</text>'
            )
    return "\n".join(parts) + "</svg>\n"


def main(program, folder):
    folder.mkdir(parents=True, exist_ok=True)
    results = run_benchmarks(program, folder) | peers.measure()
    text = table(results) + "\n" + other_figures(results)
    (folder / "table.md").write_text(text, encoding="utf-8")
    (folder / "step-cost.svg").write_text(chart(results), encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
