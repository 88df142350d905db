"""Workloads for the GPU device. Each prints values that must be the same with and without cuvet."""

import importlib
import sys
from typing import Any

OVERRUN = r"""
extern "C" __global__ void fill(float* out) {
  out[threadIdx.x] = 1.0f;
}
"""


def load(name: str) -> Any:
    return importlib.import_module(name)


def torch_training() -> None:
    torch = load("torch")
    nn = torch.nn
    torch.manual_seed(1)
    torch.backends.cudnn.deterministic = True
    layers = [nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 64, 3, 2, 1), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 16 * 16, 256), nn.ReLU(), nn.Linear(256, 10)).cuda()
    optimiser = torch.optim.Adam(model.parameters(), 1e-4)
    images, labels = torch.randn(256, 3, 32, 32), torch.randint(10, (256,))
    for step in range(500):
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(model(images.cuda()), labels.cuda())
        loss.backward()
        optimiser.step()
        if step % 100 == 0:
            print(loss.item())


def cupy_arrays() -> None:
    cupy = load("cupy")
    field = cupy.sin(cupy.arange(2048 * 2048, dtype=cupy.float32)).reshape(2048, 2048)
    for _ in range(2000):
        field[1:-1, 1:-1] = 0.25 * (field[2:, 1:-1] + field[:-2, 1:-1] + field[1:-1, 2:] + field[1:-1, :-2])
    print(float(field.sum()), float((field @ field).max()), float(cupy.sort(field.ravel())[1000]))


def cupy_overrun() -> None:
    cupy = load("cupy")
    out = cupy.zeros(128, dtype=cupy.float32)
    cupy.RawKernel(OVERRUN, "fill")((1,), (129,), (out,))
    print(float(out.sum()))


def triton_compiled() -> None:
    torch = load("torch")
    values = torch.arange(5000, dtype=torch.float32, device="cuda")
    print(torch.compile(lambda x: (x.sin() * 2).relu().sum())(values).item())


def jax_compiled() -> None:
    jax = load("jax")
    square = jax.numpy.arange(256.0).reshape(16, 16)
    print(jax.jit(lambda x: (x @ x).sum() + jax.numpy.sin(x).max())(square))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
