# Everything that builds and tests liestack. The presets create it in .deps/env.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.14.*=cpu*
  - cxx-compiler
  - fmt
  # Examples
  - cli11
  - libpng
  - nlohmann_json
  - zlib
  # Tests and benchmarks
  - benchmark
  - gtest
  - python=3.13
  - pytorch=2.14.*=cpu*
  - numpy
  - pytest
  - scikit-learn
  - pandas
  # The API reference
  - doxygen
  # The Python package
  - pip
  - pybind11
  - scikit-build-core
  - tqdm
