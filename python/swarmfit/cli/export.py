from pathlib import Path

from swarmfit.cli.terminal import AsJson, print_json


def export(model: Path, onnx: Path, /, *, as_json: AsJson = False) -> None:
    """Write a classifier as ONNX.

    Args:
        model: Its file.
        onnx: The file to write.
    """
    if onnx.suffix.lower() != ".onnx":
        raise ValueError(f"{onnx}: the name of an ONNX file ends in .onnx")
    from swarmfit import mri

    classifier = mri.load(model)
    classifier.export_onnx(onnx)
    if as_json:
        print_json({"onnx": str(onnx), **classifier.description()})
    else:
        print(f"Wrote {onnx}")
