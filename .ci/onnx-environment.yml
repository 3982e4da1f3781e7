# conda-forge has no ONNX that installs beside PyTorch 2.14, so the conversion has its own Python.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - pytorch=2.9.*=cpu*
  - onnx
  - onnxruntime=*=*cpu
  - pytest
