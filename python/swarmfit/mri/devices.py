"""Where a network trains, and in which precision."""

from collections.abc import Callable

import torch


def choose_device(name: str) -> torch.device:
    present: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
        "mps": torch.backends.mps.is_available,
        "cpu": lambda: True,
    }
    for kind, is_present in present.items():
        if name.partition(":")[0] in (kind, "auto") and is_present():
            return torch.device(kind if name == "auto" else name)
    raise ValueError(f"there is no device {name!r} here: choose from auto, {', '.join(present)}")


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it. Emulated, it would be slower than float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has = torch.cpu.get_capabilities()
        is_native = device.type == "cpu" and bool(has.get("avx512_bf16") or has.get("amx_bf16"))
    return torch.autocast(device.type if is_native else "cpu", torch.bfloat16, enabled=is_native)
