# The linters, apart from environment.yml so that users do not download them.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22
  - clang=22
  - mypy
  - python=3.13 # mypy reads no newer syntax than that of its own Python.
  - ruff
