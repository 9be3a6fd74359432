"""Finding a GPU."""

import contextlib
import functools
import importlib.util
import os
import sys
from typing import Any

from swarmfit._extras import needs_extra


@functools.cache
def _adapters_and_owner() -> tuple[list[Any], int]:
    with needs_extra("xray"):
        import wgpu
        from wgpu.backends.wgpu_native.extras import set_instance_extras

    if sys.platform == "linux" and "XDG_RUNTIME_DIR" not in os.environ:
        os.environ.setdefault("NODEVICE_SELECT", "1")  # or Mesa prints errors about the desktop
    # Left to itself wgpu also probes OpenGL, which is slow and writes to stderr.
    with contextlib.suppress(RuntimeError):  # the program has set up wgpu already
        set_instance_extras(backends=["Primary"])
    order = {"DiscreteGPU": 0, "IntegratedGPU": 1, "CPU": 3}
    found = wgpu.gpu.enumerate_adapters_sync()
    return sorted(
        found, key=lambda adapter: order.get(adapter.info["adapter_type"], 2)
    ), os.getpid()


def adapters() -> list[Any]:
    """wgpu's adapters, the best first. There are none in a forked child of a process that looked."""
    found, owner = _adapters_and_owner()
    return found if owner == os.getpid() else []


def adapter_names() -> list[str]:
    found = adapters() if importlib.util.find_spec("wgpu") else []
    return [adapter.summary for adapter in found]


def gpu_device() -> Any:
    """The best adapter's device, which all renderers share."""
    if _adapters_and_owner()[1] != os.getpid():
        raise RuntimeError('a GPU cannot be used after fork: use device="cpu", or spawn processes')
    if not adapters():
        raise RuntimeError('no GPU was found (Vulkan, Metal or DirectX 12): use device="cpu"')
    return _open(adapters()[0])


@functools.cache
def _open(adapter: Any) -> Any:
    return adapter.request_device_sync()
