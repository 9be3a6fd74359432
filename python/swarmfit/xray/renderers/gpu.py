"""The WGSL kernels, through wgpu."""

import functools
import struct
import threading
from importlib.resources import files
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import wgpu

from swarmfit._arrays import Floats
from swarmfit.xray.similarity import Target
from swarmfit.xray.volume import Grid

_MAX_PIXELS = 2**22
_MAX_CAMERAS = 2**13
# A slow GPU takes a tenth of a second for these, far from the time-out that would abort Python.
_MAX_SAMPLES = 2**29
_LARGEST_TEXEL = 1024.0
_USE = wgpu.BufferUsage


class _Shared:
    """Pipelines and buffers, made once for a device. One caller at a time may use them."""

    def __init__(self, device: Any) -> None:
        self.device = device
        self.lock = threading.Lock()
        self.scene = device.create_buffer(size=64, usage=_USE.UNIFORM | _USE.COPY_DST)
        self.cameras = device.create_buffer(
            size=64 * _MAX_CAMERAS, usage=_USE.STORAGE | _USE.COPY_DST
        )
        self.images = device.create_buffer(size=4 * _MAX_PIXELS, usage=_USE.STORAGE | _USE.COPY_SRC)
        self.scores = device.create_buffer(
            size=4 * _MAX_CAMERAS, usage=_USE.STORAGE | _USE.COPY_SRC
        )
        # Two, so that one is read while the GPU fills the other.
        self.outboxes = [
            device.create_buffer(size=4 * _MAX_PIXELS, usage=_USE.MAP_READ | _USE.COPY_DST)
            for _ in range(2)
        ]
        self.sampler = device.create_sampler(mag_filter="linear", min_filter="linear")
        self.pipeline = functools.cache(self._compile)
        self._scorers: WeakKeyDictionary[Target, tuple[Any, Any]] = WeakKeyDictionary()

    def _compile(self, file: str, entry_point: str) -> Any:
        module = self.device.create_shader_module(
            code=(files(__package__) / file).read_text("utf-8")
        )
        return self.device.create_compute_pipeline(
            layout="auto", compute={"module": module, "entry_point": entry_point}
        )

    def bind(self, pipeline: Any, *resources: Any) -> tuple[Any, Any]:
        entries = [
            {"binding": index, "resource": resource} for index, resource in enumerate(resources)
        ]
        return pipeline, self.device.create_bind_group(
            layout=pipeline.get_bind_group_layout(0), entries=entries
        )

    def scorer(self, target: Target) -> tuple[Any, Any]:
        if target not in self._scorers:
            rows, columns = target.shape
            settings = struct.pack("2I2f", columns, rows, target.floor, target.emphasis)
            planes = np.zeros((rows, columns, 4), np.float32)
            planes[..., :3] = np.moveaxis(target.planes, 0, -1)
            planes[..., 3] = 0 if target.backdrop is None else target.backdrop
            self._scorers[target] = self.bind(
                self.pipeline("score.wgsl", target.metric.replace("-", "_")),
                self.device.create_buffer_with_data(data=settings, usage=_USE.UNIFORM),
                self.device.create_buffer_with_data(data=planes, usage=_USE.STORAGE),
                self.images,
                self.scores,
            )
        return self._scorers[target]


_shared = functools.cache(_Shared)


class GpuKernel:
    def __init__(self, attenuation: Grid, device: Any) -> None:
        self._shared = shared = _shared(device)
        values = attenuation.values
        self._depth = max(values.shape)
        unit = max(float(values.max()), -float(values.min()), 1e-30) / _LARGEST_TEXEL
        # A texture's axes are the array's, reversed. WGSL pads each column of a matrix to 4.
        steps = np.zeros((3, 4), np.float32)
        steps[:, :3] = attenuation.world_from_index[:3, 2::-1].T * unit
        self._world_from_texel = steps.tobytes()
        with shared.lock:
            volume = _upload(device, values, unit)
            self._projector = shared.bind(
                shared.pipeline("project.wgsl", "main"),
                shared.scene,
                shared.cameras,
                volume.create_view(),
                shared.sampler,
                shared.images,
            )

    def render(self, rays: Floats, images: Floats) -> None:
        _, rows, columns = images.shape
        band = min(rows, max(1, self._pixels_at_once() // columns))
        with self._shared.lock:
            for top in range(0, rows, band):
                lowered = rays.copy()
                lowered[:, 1] += top * rays[:, 3]
                part = images[:, top : top + band]
                self._run(lowered, part.shape[1:], None, part)

    def score(self, rays: Floats, target: Target) -> Floats:
        scores = np.empty(len(rays), np.float32)
        with self._shared.lock:
            self._run(rays, target.shape, self._shared.scorer(target), scores)
        return scores

    def _pixels_at_once(self) -> int:
        return min(_MAX_PIXELS, _MAX_SAMPLES // self._depth)

    def _run(
        self, rays: Floats, shape: tuple[int, ...], scorer: tuple[Any, Any] | None, out: Floats
    ) -> None:
        """Fills `out` with images, or with their scores if there is a `scorer`."""
        shared, (rows, columns) = self._shared, shape
        queue = shared.device.queue
        for outbox in shared.outboxes:
            if outbox.map_state == "mapped":  # an earlier call was interrupted
                outbox.unmap()
        queue.write_buffer(
            shared.scene, 0, self._world_from_texel + struct.pack("2I", columns, rows)
        )
        cameras = np.zeros((len(rays), 4, 4), np.float32)
        cameras[..., :3] = rays[..., ::-1] / np.abs(rays[:, 1:]).max(axis=(1, 2), keepdims=True)
        cameras[:, 0, :3] = rays[:, 0, ::-1] + 1.5  # the border, and half a texel
        batch = min(_MAX_CAMERAS, max(1, self._pixels_at_once() // (rows * columns)))
        under_way: list[tuple[Any, Floats]] = []
        for number, first in enumerate(range(0, len(rays), batch)):
            part, outbox = out[first : first + batch], shared.outboxes[number % 2]
            queue.write_buffer(shared.cameras, 0, cameras[first : first + batch])
            encoder = shared.device.create_command_encoder()
            compute = encoder.begin_compute_pass()
            _dispatch(compute, self._projector, -(-columns // 8), -(-rows // 8), len(part))
            if scorer:
                _dispatch(compute, scorer, len(part))
            compute.end()
            encoder.copy_buffer_to_buffer(
                shared.scores if scorer else shared.images, 0, outbox, 0, part.nbytes
            )
            if under_way:
                under_way[0][0].map_sync("READ", 0, under_way[0][1].nbytes)
            queue.submit([encoder.finish()])
            if under_way:
                _empty(*under_way.pop())
            under_way.append((outbox, part))
        for outbox, part in under_way:
            outbox.map_sync("READ", 0, part.nbytes)
            _empty(outbox, part)


def _dispatch(compute: Any, bound: tuple[Any, Any], *workgroups: int) -> None:
    compute.set_pipeline(bound[0])
    compute.set_bind_group(0, bound[1])
    compute.dispatch_workgroups(*workgroups)


def _empty(outbox: Any, into: Floats) -> None:
    into[...] = np.frombuffer(outbox.read_mapped(copy=False), np.float32).reshape(into.shape)
    outbox.unmap()


def _upload(device: Any, values: Floats, unit: float) -> Any:
    """A texture of `values / unit` inside a border of zeros, since wgpu cannot clamp to a border."""
    planes, rows, columns = values.shape
    texture = device.create_texture(
        size=(columns + 2, rows + 2, planes + 2),
        dimension="3d",
        format="r16float",
        usage=wgpu.TextureUsage.TEXTURE_BINDING | wgpu.TextureUsage.COPY_DST,
    )
    at_once = max(1, _MAX_PIXELS // (rows * columns))
    for first in range(0, planes, at_once):
        texels = (values[first : first + at_once] / np.float32(unit)).astype(np.float16)
        device.queue.write_texture(
            {"texture": texture, "origin": (1, 1, first + 1)},
            texels,
            {"bytes_per_row": 2 * columns, "rows_per_image": rows},
            texels.shape[::-1],
        )
        device.queue.submit([])
    return texture
