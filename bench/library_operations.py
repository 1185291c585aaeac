"""Ten operations of liger-kernel and fla-core, each run forward and backward on "cuda".

As a script, this serves `test_libraries.py`. It takes the name of a way to run Triton and lists the
operations. It then runs each one that is named on its input, and prints the norms of the results.
"""

import contextlib
import importlib
import json
import os
import sys
from unittest.mock import patch

import torch

import tilewright as tw

TOKENS = 512
HIDDEN = 1024
VOCABULARY = 4096
HEADS = 4
HEAD_SIZE = 64


def normal(*shape, scale=1.0):
    return (scale * torch.randn(shape, device="cuda")).requires_grad_()


def heads(count, tokens=TOKENS):
    return [normal(2, tokens // 2, HEADS, HEAD_SIZE, scale=HEAD_SIZE**-0.5) for _ in range(count)]


def log_gates(*shape):
    return (-torch.rand(shape, device="cuda") / 8).requires_grad_()


def operations():
    """Return, by name, each operation with its differentiable arguments."""
    from fla.modules import RMSNorm
    from fla.modules.causal_conv1d import causal_conv1d
    from fla.ops.attn import parallel_attn
    from fla.ops.hgrn import fused_recurrent_hgrn
    from fla.ops.retention import fused_recurrent_retention
    from fla.ops.simple_gla import parallel_simple_gla
    from liger_kernel.transformers import functional as liger

    torch.manual_seed(0)
    rows = normal(TOKENS, HIDDEN)
    probabilities = normal(TOKENS, HIDDEN).detach().softmax(-1)
    targets = torch.randint(VOCABULARY, [TOKENS], device="cuda")
    angles = torch.rand(1, TOKENS // 2, HEAD_SIZE, device="cuda")
    sequences = normal(2, TOKENS // 2, HEADS * HEAD_SIZE)

    def rope(q, k):
        return liger.liger_rope(q.transpose(1, 2), k.transpose(1, 2), angles.cos(), angles.sin())

    return {
        "RMSNorm": (RMSNorm(HIDDEN).cuda(), rows),
        "softmax": (liger.liger_softmax, rows),
        "KL divergence": (lambda x: liger.liger_kl_div(x, probabilities), rows),
        "RoPE": (rope, *heads(2)),
        "cross entropy": (
            lambda x: liger.liger_cross_entropy(x, targets),
            normal(TOKENS, VOCABULARY),
        ),
        "causal convolution": (causal_conv1d, sequences, normal(HEADS * HEAD_SIZE, 4)),
        "causal attention": (parallel_attn, *heads(3)),
        "simple GLA": (parallel_simple_gla, *heads(3), log_gates(2, TOKENS // 2, HEADS)),
        "recurrent retention": (fused_recurrent_retention, *heads(3, TOKENS // 4)),
        "recurrent HGRN": (fused_recurrent_hgrn, sequences, log_gates(*sequences.shape)),
    }


def forward_and_backward(operation, *arguments):
    """Return the norms of the output and the gradients. Some kernels overwrite their arguments."""
    copies = [x.clone() for x in arguments]
    output = operation(*copies)
    output = output[0] if isinstance(output, tuple) else output
    norm = output.norm().item()
    gradients = torch.autograd.grad(output, copies, output.detach().clone(), allow_unused=True)
    return [norm, *(x.norm().item() for x in gradients if x is not None)]


@contextlib.contextmanager
def triton_interpreter():
    """Let Triton interpret the kernels, on the same emulated device and with the same configs."""
    with patch.dict(os.environ, TRITON_INTERPRET="1"):
        importlib.import_module("triton")  # Its own functions choose how to run as it is imported.
    with tw.emulate_cuda(), patch.dict(os.environ, TRITON_INTERPRET="1"):
        yield


WAYS = {
    "tilewright": tw.emulate_cuda,
    "without the sanitizer": lambda: tw.emulate_cuda(ignore="all"),
    "Triton's interpreter": triton_interpreter,
}

if __name__ == "__main__":
    with WAYS[sys.argv[1]]():
        table = operations()
        print(json.dumps(list(table)), flush=True)
        for line in sys.stdin:
            print(json.dumps(forward_and_backward(*table[line.strip()])), flush=True)
