"""The WGSL kernels, through wgpu."""

import functools
import struct
import threading
from collections.abc import Sequence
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

    def release_outboxes(self) -> None:
        """An earlier call may have been interrupted."""
        for outbox in self.outboxes:
            if outbox.map_state == "mapped":
                outbox.unmap()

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

    def render(self, rays: Floats, images: Floats, coarse: bool) -> None:
        _, rows, columns = images.shape
        band = min(rows, max(1, self._pixels_at_once() // columns))
        with self._shared.lock:
            self._shared.release_outboxes()
            for top in range(0, rows, band):
                lowered = rays.copy()
                lowered[:, 1] += top * rays[:, 3]
                self._render_band(lowered, images[:, top : top + band])

    def score(self, rays: Sequence[Floats], targets: Sequence[Target]) -> Floats:
        """All the work is queued before any score is read, so the host waits only once."""
        shared, scores = self._shared, np.empty((len(targets), len(rays[0])), np.float32)
        outbox, at_once = shared.outboxes[0], _MAX_PIXELS // len(targets)
        with shared.lock:
            shared.release_outboxes()
            for first in range(0, scores.shape[1], at_once):
                filled = 0
                for cameras, target in zip(rays, targets, strict=True):
                    chosen = cameras[first : first + at_once]
                    for batch in self._batches(len(chosen), target.shape):
                        commands = self._encode(
                            chosen[batch], target.shape, shared.scorer(target), outbox, filled
                        )
                        shared.device.queue.submit([commands])
                        filled += scores.itemsize * len(chosen[batch])
                outbox.map_sync("READ", 0, filled)
                _empty(outbox, scores[:, first : first + at_once])
        return scores

    def _pixels_at_once(self) -> int:
        return min(_MAX_PIXELS, _MAX_SAMPLES // self._depth)

    def _batches(self, cameras: int, shape: tuple[int, ...]) -> list[slice]:
        size = min(_MAX_CAMERAS, max(1, self._pixels_at_once() // (shape[0] * shape[1])))
        return [slice(first, first + size) for first in range(0, cameras, size)]

    def _render_band(self, rays: Floats, images: Floats) -> None:
        """Each batch is copied out while the next is drawn."""
        under_way: list[tuple[Any, Floats]] = []
        for number, batch in enumerate(self._batches(len(rays), images.shape[1:])):
            outbox = self._shared.outboxes[number % 2]
            commands = self._encode(rays[batch], images.shape[1:], None, outbox, 0)
            if under_way:
                under_way[0][0].map_sync("READ", 0, under_way[0][1].nbytes)
            self._shared.device.queue.submit([commands])
            if under_way:
                _empty(*under_way.pop())
            under_way.append((outbox, images[batch]))
        for outbox, part in under_way:
            outbox.map_sync("READ", 0, part.nbytes)
            _empty(outbox, part)

    def _encode(
        self,
        rays: Floats,
        shape: tuple[int, ...],
        scorer: tuple[Any, Any] | None,
        outbox: Any,
        offset: int,
    ) -> Any:
        """Commands that put images in `outbox`, or their scores if there is a `scorer`."""
        shared, (rows, columns) = self._shared, shape
        cameras = np.zeros((len(rays), 4, 4), np.float32)
        cameras[..., :3] = rays[..., ::-1] / np.abs(rays[:, 1:]).max(axis=(1, 2), keepdims=True)
        cameras[:, 0, :3] = rays[:, 0, ::-1] + 1.5  # the border, and half a texel
        scene = self._world_from_texel + struct.pack("2I", columns, rows)
        shared.device.queue.write_buffer(shared.scene, 0, scene)
        shared.device.queue.write_buffer(shared.cameras, 0, cameras)
        encoder = shared.device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        _dispatch(compute, self._projector, -(-columns // 8), -(-rows // 8), len(rays))
        if scorer:
            _dispatch(compute, scorer, len(rays))
        compute.end()
        source, values = (shared.scores, 1) if scorer else (shared.images, rows * columns)
        encoder.copy_buffer_to_buffer(source, 0, outbox, offset, 4 * values * len(rays))
        return encoder.finish()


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
