"""Runs the device tests and benchmarks, and writes one report, which grows as they end.

Usage: write.py REPORT [DEVICE_TESTS]. LIESTACK_TEST_DEVICE names the device, by default cuda.
"""

import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import torch

TESTS = Path(__file__).parents[2]


def run(command):
    try:
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=240
        )
    except subprocess.TimeoutExpired as error:
        return "FAILED by taking too long", (error.stdout or b"").decode()
    return "FAILED" if done.returncode else "passed", done.stdout


def main(report, program=None):
    device = os.environ.setdefault("LIESTACK_TEST_DEVICE", "cuda")
    on_cuda = torch.device(device).type == "cuda"
    if on_cuda and not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU. LIESTACK_TEST_DEVICE=cpu tries all else.")
    name = torch.cuda.get_device_name(device) if on_cuda else platform.machine()
    text = (
        f"# liestack on {device}\n\n{name}, PyTorch {torch.__version__}, {os.cpu_count()} cores.\n"
    )
    python = [sys.executable, "-B"]
    pytest = [*python, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    stages = {
        "Tests in C++": program and [program, "--gtest_brief=1"],
        "Tests in Python": [*pytest, TESTS / "python/test_device.py"],
        "The step of a whole model": [*python, TESTS / "benchmarks/whole_models.py", device],
    }
    has_failed = False
    for title, command in stages.items():
        start = time.perf_counter()
        verdict, output = run(command) if command else ("not run", "GoogleTest was not found.")
        has_failed |= verdict.startswith("FAILED")
        seconds = time.perf_counter() - start
        text += f"\n## {title}: {verdict}, {seconds:.0f} s\n\n```\n{output.strip()}\n```\n"
        Path(report).write_text(text, encoding="utf-8")
    print(text)
    sys.exit(has_failed)


if __name__ == "__main__":
    main(*sys.argv[1:])
