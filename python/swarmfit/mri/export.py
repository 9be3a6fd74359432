"""A network as an ONNX file."""

import json
import logging
import warnings
from typing import Any

import torch

from swarmfit._extras import needs_extra
from swarmfit._output import PathLike, replacing

with needs_extra("onnx"):
    import onnx
    import onnxscript  # noqa: F401  torch's exporter needs it

# The exporter asks for torchvision, which this network does not need.
logging.getLogger("torch.onnx._internal.exporter._registration").addFilter(
    lambda record: "torchvision is not installed" not in record.getMessage()
)


def export_onnx(
    path: PathLike, network: torch.nn.Module, size: int, description: dict[str, Any]
) -> None:
    with warnings.catch_warnings(action="ignore"), torch.enable_grad():
        program = torch.onnx.export(
            torch.nn.Sequential(network, torch.nn.Softmax(dim=1)).eval(),
            (torch.zeros(2, 1, size, size),),
            input_names=["images"],
            output_names=["probabilities"],
            dynamic_shapes=({0: torch.export.Dim("count")},),
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:  # stack traces, with the paths of this machine
        del node.metadata_props[:]
    onnx.helper.set_model_props(model, {"swarmfit": json.dumps(description)})
    with replacing(path) as draft:
        draft.write_bytes(model.SerializeToString())
