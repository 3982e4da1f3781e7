"""A compiler launcher for the wheel, which takes each object from the build that is being tested.

Usage: reuse_object.py BUILD COMPILER ARGUMENTS...
"""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path


def meaning(arguments):
    """What decides the code of an object, but for its optimisation."""
    pairs = zip(arguments, arguments[1:], strict=False)
    folders = {Path(value).resolve() for flag, value in pairs if flag == "-isystem"}
    flags = {each for each in arguments if each.startswith(("-D", "-I", "-fopenmp", "-fno-"))}
    return folders | flags | {Path(arguments[arguments.index("-c") + 1]).read_text()}


build, *command = sys.argv[1:]
output = command[command.index("-o") + 1]
for entry in json.loads(Path(build, "compile_commands.json").read_text()):
    built = shlex.split(entry["command"])
    made = Path(entry["directory"], built[built.index("-o") + 1])
    if made.as_posix().endswith(f"/{output}"):
        # The wheel must be of the same sources, and must lack nothing that they are built with.
        if difference := meaning(built) ^ meaning(command):
            sys.exit(f"{output} is built otherwise for the wheel: {difference}")
        shutil.copy(made, output)
        Path(command[command.index("-MF") + 1]).write_text(f"{output}:\n")
        sys.exit()
if "Unity" in output:
    sys.exit(f"{output} of the wheel is not in {build}")
os.execv(command[0], command)  # CMake's own trials of the compiler.
