"""torch code that is written for a CUDA GPU, under `tw.emulate_cuda`."""

import copy
import io
import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import tilewright as tw
from support import refusal

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
tl = triton.language

pytestmark = pytest.mark.integration


@pytest.fixture
def emulation():
    with tw.emulate_cuda(strict=True) as emulation:
        yield emulation


@triton.autotune([triton.Config({"BLOCK": 4}), triton.Config({"BLOCK": 8})], ["n"])
@triton.heuristics({"IS_EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
@triton.jit
def multiply_kernel(x, y, out, n, BLOCK: tl.constexpr, IS_EVEN: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = IS_EVEN | (i < n)
    tl.store(out + i, tl.load(x + i, mask=mask) * tl.load(y + i, mask=mask), mask=mask)


def multiply(x, y):
    assert x.is_cuda and y.device == torch.device("cuda", 0)
    out = torch.empty(x.shape, dtype=x.dtype, device="cuda")
    with torch.cuda.device(x.device):
        multiply_kernel[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, y, out, x.numel())
    return out


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return multiply(x, x)

    @staticmethod
    def backward(context, gradient):
        return multiply(2 * context.saved_tensors[0], gradient.contiguous())


def test_training_gives_what_it_gives_on_the_cpu():
    def train(device, square):
        torch.manual_seed(0)
        model = torch.nn.Linear(3, 5).to(device)
        optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
        for _ in range(3):
            optimiser.zero_grad()
            square(model(torch.ones(2, 3, device=device))).sum().backward()
            optimiser.step()
        return copy.deepcopy(model).weight.detach().cpu()

    expected = train("cpu", torch.square)
    with tw.emulate_cuda(strict=True) as emulation:
        trained = train("cuda", Square.apply)
    torch.testing.assert_close(trained, expected)
    assert (emulation.launches, emulation.notices) == (6, [])


def test_torch_is_as_it_was_afterwards():
    def state():
        owners = torch, torch.cuda, torch.autocast, torch.autograd, torch.library.Library
        return [dict(vars(owner)) for owner in owners], dict(os.environ)

    before = state()
    with tw.emulate_cuda():
        assert torch.cuda.get_device_capability() == (9, 0)
        x = torch.ones(1).cuda()
    assert state() == before
    assert x.is_cpu


def test_a_tensor_is_where_the_program_put_it(emulation):
    host = torch.zeros(4)
    device = host.cuda()
    device += 1
    assert (host.device.type, (device * 2)[1:].device.type) == ("cpu", "cuda")
    assert (host.sum().item(), device.cpu().numpy().sum()) == (0, 4)
    assert host.to(device).is_cuda
    assert torch.nn.Linear(1, 1).to(device="cuda").half().weight.is_cuda
    with torch.device("cuda"):
        assert torch.arange(3).is_cuda
    multiply_kernel[(1,)](host, device, device, 4)
    assert "was given a CPU tensor" in str(emulation)


def test_a_checkpoint_loads_onto_the_gpu(emulation):
    file = io.BytesIO()
    torch.save({"weight": torch.arange(3.0, device="cuda")}, file)
    file.seek(0)
    assert torch.load(file, map_location="cpu")["weight"].is_cpu
    file.seek(0)
    weight = torch.load(file)["weight"]
    assert multiply(weight, weight).tolist() == [0, 1, 4]


def test_activation_checkpointing(emulation):
    x = torch.arange(3.0, device="cuda", requires_grad=True)
    checkpoint(lambda x: Square.apply(x.relu()), x, use_reentrant=False).sum().backward()
    assert x.grad.tolist() == [0, 2, 4]


def test_other_threads_see_the_gpu(emulation):
    loader = torch.utils.data.DataLoader(torch.arange(3.0), batch_size=3, pin_memory=True)
    x = next(iter(loader)).to(torch.accelerator.current_accelerator())
    with ThreadPoolExecutor() as pool:
        assert pool.submit(multiply, x, x).result().tolist() == [0, 1, 4]


def test_a_graph_is_refused(emulation):
    assert "not emulated" in refusal(torch.cuda.CUDAGraph)


def test_memory_that_nothing_wrote_is_nan(emulation):
    assert torch.empty(3, device="cuda", dtype=torch.bfloat16).isnan().all()


def test_random_numbers_autocast_and_wide_products(emulation):
    generator = torch.Generator(device="cuda").manual_seed(1)
    with torch.random.fork_rng():
        x = torch.randn(4, 4, device="cuda", generator=generator)
    with torch.autocast("cuda", torch.bfloat16):
        assert (x @ x).dtype == torch.get_autocast_dtype("cuda") == torch.bfloat16
    half = x.half()
    assert torch.equal(torch.mm(half, half, out_dtype=torch.float32), half.float() @ half.float())


def test_a_subclass_that_is_bfloat16_and_requires_a_gradient(emulation):
    class Tagged(torch.Tensor):
        pass

    x = torch.arange(5, device="cuda").bfloat16().requires_grad_().as_subclass(Tagged)
    assert multiply(x, x).tolist() == [0, 1, 4, 9, 16]


def test_a_table_of_pointers(emulation):
    @triton.jit
    def negate_each(table):
        x = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
        i = tl.arange(0, 2)
        tl.store(x + i, -tl.load(x + i))

    tensors = [torch.full([3], float(n), device="cuda") for n in (1, 2)]
    negate_each[(2,)](torch.tensor([x[1:].data_ptr() for x in tensors], device="cuda"))
    assert [x.tolist() for x in tensors] == [[1, -1, -1], [2, -2, -2]]
    with pytest.raises(tw.InputError, match="offset 3 of"):
        negate_each[(1,)](torch.tensor([tensors[0][2:].data_ptr()], device="cuda"))


def test_any_object_with_an_address_and_a_dtype_is_a_pointer(emulation):
    x = torch.arange(6.0, device="cuda")
    pointer = SimpleNamespace(data_ptr=x[2:].data_ptr, dtype=x.dtype)
    multiply_kernel[(1,)](pointer, x.clone(), pointer, 4)
    assert x.tolist() == [0, 1, 0, 3, 8, 15]


def test_an_operator_runs_its_cuda_kernel_for_tensors_on_the_gpu(emulation):
    @torch.library.custom_op("emulated::square", mutates_args=(), device_types="cuda")
    def square(x: torch.Tensor) -> torch.Tensor:
        return multiply(x, x)

    square.register_kernel("cpu", lambda x: x * x)
    x = torch.arange(3.0)
    assert square(x).tolist() == square(x.cuda()).tolist() == [0, 1, 4]
    assert emulation.launches == 1


def test_do_bench_says_that_it_timed_the_cpu(emulation):
    x = torch.ones(4, device="cuda")
    assert triton.testing.do_bench(lambda: multiply(x, x), warmup=1, rep=1) > 0
    assert "timed the CPU" in str(emulation)
