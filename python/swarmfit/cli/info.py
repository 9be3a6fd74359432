from swarmfit import __version__, _native
from swarmfit.cli.terminal import AsJson, print_json


def info(*, as_json: AsJson = False) -> None:
    """Show the devices, the SIMD level and the number of threads."""
    from swarmfit.xray.renderers import resolve_device
    from swarmfit.xray.renderers.adapters import adapter_names

    facts = {
        "version": __version__,
        "simd": _native.simd_level(),
        "simd_levels": _native.simd_levels(),
        "threads": _native.thread_count(),
        "gpus": adapter_names(),
        "auto_device": resolve_device("auto"),
    }
    if as_json:
        return print_json(facts)
    for name, value in facts.items():
        print(
            f"{name.replace('_', ' '):12}",
            (", ".join(value) or "none") if isinstance(value, list) else value,
        )
    return None
