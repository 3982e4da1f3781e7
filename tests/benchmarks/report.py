"""Runs the benchmarks, and writes table.md and step-cost.svg."""

import argparse
import importlib.util
import json
import math
import platform
import re
import subprocess
from pathlib import Path

import manifold_peers
import peers

SHAPES = [f"{m}x{n}" for m, n in peers.SHAPES]
NORMS = [0.03, 0.2, 1, 4]
RULES = {"sgd": "StiefelSGD", "momentum": "StiefelSGD with momentum", "adam": "StiefelAdam"}
OURS = {f"polar-{rule}": f"{title}, polar" for rule, title in RULES.items()} | {
    rule: f"{title}, geodesic" for rule, title in RULES.items()
}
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


def run_benchmarks(program, output, options):
    subprocess.run([program, f"--benchmark_out={output}", *options], check=True)
    runs = json.loads(output.read_text())["benchmarks"]
    return {run["name"].split("/iterations")[0]: run for run in runs}


def processor_name():
    info = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", info.read_text() if info.exists() else "", re.M))
    name = fields.get("model name", platform.machine())
    return f"{name}, family {fields.get('cpu family')}, model {fields.get('model')}"


def cost(results, method, shape, norm=0.03, threads=1, kind="step"):
    return results.get(f"{kind}/{method}/{shape}/norm:{norm}/threads:{threads}", {}).get("ratio")


def step_costs(results, method):
    return [cost(results, method, shape) for shape in SHAPES]


def number(value):
    return "" if value is None else f"{value:.1f}" if value < 100 else f"{value:,.0f}"


def eigen_cell(results, method, n):
    run = results.get(f"eigen/{method}/1000x{n}", {})
    if "steps" not in run:
        return "not reached" if run else ""
    return f"{1000 * run['seconds']:.0f} ms ({run['steps']:.0f})"


def markdown(head, rows):
    lines = [head, ["---"] + ["--:"] * (len(head) - 1), *(row for row in rows if any(row[1:]))]
    return re.sub(r"(?<=\d)x(?=\d)", "×", "".join(f"| {' | '.join(row)} |\n" for row in lines))


def cost_by_method(results, on_our_products):
    def cell(*costs):
        blas, ours = map(number, costs)
        return f"{blas} ({ours})" if ours else blas

    rows = [
        [title, *map(cell, step_costs(results, method), step_costs(on_our_products, method))]
        for method, title in (OURS | RIVALS).items()
    ]
    return markdown(["Method", *SHAPES], rows)


def cost_by_norm(results, rule, **case):
    def cell(shape, norm):
        methods = [f"polar-{rule}", rule]
        return " / ".join(number(cost(results, each, shape, norm, **case)) for each in methods)

    title = ", ".join([RULES[rule], *(f"{k} {v}" for k, v in case.items()), "polar / geodesic"])
    return markdown([title, *map(str, NORMS)], [[s, *(cell(s, n) for n in NORMS)] for s in SHAPES])


def time_to_eigenvectors(results):
    rows = [
        [t, *(eigen_cell(results, m, n) for n in [10, 100])] for m, t in (OURS | RIVALS).items()
    ]
    return markdown(["Method", "1000x10", "1000x100"], rows)


def work_of_solvers(results):
    def cell(solver, problem):
        run = results.get(f"{solver}/{problem}", {})
        stall = f", stalls at {run['worst_norm']:.0e}" if run.get("worst_norm", 0) > 1e-8 else ""
        return f"{run['work']:,.0f} in {run['real_time']:,.1f} ms{stall}" if "work" in run else ""

    solvers = ["lbfgs", *manifold_peers.SOLVERS]
    problems = [make.__name__ for make in manifold_peers.SEEDS]
    rows = [[problem, *(cell(solver, problem) for solver in solvers)] for problem in problems]
    return markdown(["Problem", "StiefelLBFGS", *manifold_peers.SOLVERS], rows)


def time_of_many(results):
    def milliseconds(method, name):
        run = results.get(f"many/{method}/{name}")
        return f"{1000 * run['seconds']:,.2f}" if run else ""

    methods = ["polar", "geodesic", "pogo"]
    rows = [[name, *(milliseconds(method, name) for method in methods)] for name in peers.MANY]
    return markdown(["Weights", "Polar, ms", "Geodesic, ms", "POGO, ms"], rows)


def other_figures(results):
    lines = []
    for name, run in results.items():
        kind, *rest = name.split("/")
        if kind == "products":
            lines.append(f"GFLOP/s: {run['mm']:.0f} by torch::mm, {run['ours']:.0f} by our backend")
        elif kind in ["small", "low_rank"]:
            lines.append(f"{name}: {run['real_time']:.2f} ms, {run['speedup']:.1f} times faster")
        elif kind == "overhead":
            lines.append(f"StiefelAdam, {rest[0]} of 8x4: {run['microseconds']:.0f} microseconds")
        elif kind == "scale":
            lines.append(f"{name}: {run['seconds']:.3f} s, {run['megabytes']:.0f} MB")
        elif kind in ["rbm", "files", "tagging", "replay", "lengths"] or (
            kind == "step" and rest[1] not in SHAPES
        ):
            lines.append(f"{name}: {run['ratio']:.2f}")
    drifts = [
        run["drift"] for run in results.values() if "sgd/" in run.get("name", "") and "drift" in run
    ]
    return "".join(f"- {line}\n" for line in [*lines, f"worst drift: {max(drifts):.1e}"])


def chart(results):
    """One panel of bars per shape, on a logarithmic axis that ends at 100 units."""
    titles = OURS | RIVALS
    methods = [method for method in titles if any(step_costs(results, method))]
    width, height = 240 + 170 * len(SHAPES), 58 + 20 * len(methods)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-size="12" '
        'font-family="sans-serif"><rect width="100%" height="100%" fill="white"/>',
        f'<text x="235" y="{height - 8}" fill="#555">Cost of a step of norm 0.03 in m×n×n '
        "products, on one thread. Logarithmic from 1, cut at 100. Shorter is faster.</text>",
    ]
    for column, shape in enumerate(SHAPES):
        label = shape.replace("x", "×")
        parts.append(f'<text x="{235 + 170 * column}" y="18" font-weight="bold">{label}</text>')
    for row, method in enumerate(methods):
        y = 28 + 20 * row
        colour = "#0050a0" if method in OURS else "#b0b0b0"
        parts.append(f'<text x="227" y="{y + 12}" text-anchor="end">{titles[method]}</text>')
        for column, units in enumerate(step_costs(results, method)):
            x, bar = 235 + 170 * column, 60 * math.log10(min(units, 100))
            parts.append(
                f'<rect x="{x}" y="{y}" width="{bar:.0f}" height="15" fill="{colour}"/>'
                f'<text x="{x + bar + 4:.0f}" y="{y + 12}">{number(units)}</text>'
            )
    return "\n".join(parts) + "</svg>\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("folder", type=Path)
    parser.add_argument("mnist")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    folder, device = arguments.folder, arguments.device
    folder.mkdir(parents=True, exist_ok=True)
    results = run_benchmarks(
        arguments.program,
        folder / "benchmarks.json",
        ["--device", device, "--benchmark_filter=-^(step|flat|feature)/"],
    ) | peers.measure(device)
    parts = [f"Processor: {processor_name()}. Device: {device}.\n", time_of_many(results)]
    if device == "cpu":
        results |= run_benchmarks(
            arguments.program, folder / "blas.json", ["--blas", "--benchmark_filter=^(step|flat)/"]
        )
        usual_steps = f"--benchmark_filter=^step/({'|'.join(OURS)})/.*norm:0.03/threads:1"
        on_ours = run_benchmarks(
            arguments.program, folder / "ours.json", ["--own-products", usual_steps]
        )
        parts += ["With LibTorch's products, and in brackets with ours:\n"]
        parts += [cost_by_method(results, on_ours), *(cost_by_norm(results, r) for r in RULES)]
        parts += [
            cost_by_norm(results, "sgd", threads=2),
            cost_by_norm(results, "sgd", kind="flat"),
        ]
        parts += [work_of_solvers(results | manifold_peers.measure())]
        parts += [time_to_eigenvectors(results), other_figures(results)]
        if importlib.util.find_spec("liestack"):
            import from_python

            lines = from_python.measure(arguments.mnist)
            parts += ["From Python:\n", "".join(f"- {line}\n" for line in lines)]
        (folder / "step-cost.svg").write_text(chart(results), encoding="utf-8")
    (folder / "table.md").write_text("\n".join(parts), encoding="utf-8")
    print("\n".join(parts))


if __name__ == "__main__":
    main()
