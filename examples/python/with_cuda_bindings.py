"""The driver API through NVIDIA's cuda-bindings, with no GPU.

pip install "cuda-bindings==13.0.*" "cuda-toolkit[nvrtc]==13.0.*"
cuvet run python with_cuda_bindings.py          # prints ok
cuvet run python with_cuda_bindings.py --bug    # frees the buffer twice
"""

import ctypes
import sys
from typing import Any

from cuda.bindings import driver, nvrtc  # type: ignore[import-not-found, import-untyped, unused-ignore]

SOURCE = b'extern "C" __global__ void ramp(int* values) { values[threadIdx.x] = threadIdx.x; }'
COUNT = 32


def checked(answer: tuple[Any, ...]) -> Any:
    """The result of a call, which the bindings return after its status."""
    if int(answer[0]) != 0:
        raise RuntimeError(answer[0])
    return answer[-1]


def compile_to_ptx() -> bytes:
    program = checked(nvrtc.nvrtcCreateProgram(SOURCE, b"ramp.cu", 0, [], []))
    checked(nvrtc.nvrtcCompileProgram(program, 1, [b"-lineinfo"]))
    ptx = bytes(checked(nvrtc.nvrtcGetPTXSize(program)))
    checked(nvrtc.nvrtcGetPTX(program, ptx))
    return ptx


def main() -> None:
    checked(driver.cuInit(0))
    context = checked(driver.cuDevicePrimaryCtxRetain(checked(driver.cuDeviceGet(0))))
    checked(driver.cuCtxSetCurrent(context))
    module = checked(driver.cuModuleLoadData(compile_to_ptx()))
    ramp = checked(driver.cuModuleGetFunction(module, b"ramp"))

    values = (ctypes.c_int * COUNT)()
    buffer = checked(driver.cuMemAlloc(ctypes.sizeof(values)))
    checked(driver.cuLaunchKernel(ramp, 1, 1, 1, COUNT, 1, 1, 0, 0, ((buffer,), (None,)), 0))
    checked(driver.cuMemcpyDtoH(values, buffer, ctypes.sizeof(values)))
    checked(driver.cuMemFree(buffer))
    if "--bug" in sys.argv:
        driver.cuMemFree(buffer)
    print("ok" if list(values) == list(range(COUNT)) else f"wrong values: {list(values)}")


if __name__ == "__main__":
    main()
