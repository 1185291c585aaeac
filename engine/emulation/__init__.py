"""Runs code that was written for a CUDA GPU on the CPU, unedited.

- `api` has `emulate_cuda`, which `pytest_plugin` and `tilewright run` call.
- `emulator` runs each Triton launch on the Triton front end, and `summary` counts them.
- `autotuning` stands in for Triton's autotuner, and `comparing` compares its configs.
- `capture` saves launches as case folders.
- `triton_driver` makes Triton see a GPU. `torch_device` and `torch_tensors` do so for torch.

pytest imports this package in every run, so nothing here may be imported by this file.
"""
