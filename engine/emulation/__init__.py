"""Runs code that was written for a CUDA GPU on the CPU, unedited.

- `api` has `emulate_cuda`, which `pytest_plugin` and `tilewright run` call.
- `emulator` runs each Triton launch on the Triton front end, and `summary` counts them.
- `autotuning` stands in for Triton's autotuner, and `comparing` compares its configs.
- `capture` saves launches as case folders.
- `triton_driver` makes Triton see a GPU. `torch_device`, `torch_tensors` and `torch_operators` do
  so for torch, and `placement` records which tensors are meant to be on the GPU.

pytest imports this package in every run, so nothing here may be imported by this file.
"""
