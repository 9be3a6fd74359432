"""Other renderers, set up for the same cameras as ours."""

import numpy as np
import pytest


def itk_siddon(ct, size=256, detector=400.0, source=700.0, sdd=1020.0):
    """A function from an angle about z, in degrees, to a DRR by ITK's Siddon caster."""
    itk = pytest.importorskip("itk")
    image = itk.image_from_array(ct.values.astype(np.float32))
    image.SetSpacing(ct.spacing[::-1].tolist())
    kind = type(image)
    pose = itk.Euler3DTransform[itk.D].New()
    pose.SetCenter((ct.spacing * ct.values.shape / 2)[::-1].tolist())
    caster = itk.SiddonJacobsRayCastInterpolateImageFunction[kind, itk.D].New()
    caster.SetFocalPointToIsocenterDistance(source)
    caster.SetThreshold(-1000)
    caster.SetTransform(pose)
    pixel = detector / size * source / sdd  # ITK's image plane passes through the isocenter
    corner = -pixel * (size - 1) / 2
    resampler = itk.ResampleImageFilter[kind, kind].New(
        Input=image,
        Interpolator=caster,
        Size=[size, size, 1],
        OutputSpacing=[pixel, pixel, 1.0],
        OutputOrigin=[corner, corner, -source],
    )

    def render(degrees):
        caster.SetProjectionAngle(np.radians(degrees))
        caster.Initialize()
        resampler.Modified()
        resampler.Update()
        return itk.array_from_image(resampler.GetOutput())[0]

    return render


def nanodrr(ct, cameras, sdd=1020.0):
    """A function from a number of samples a ray to the cameras' DRRs, on the CUDA device."""
    torch = pytest.importorskip("torch")
    pytest.importorskip("nanodrr")
    if not torch.cuda.is_available():
        pytest.skip("nanodrr is timed on CUDA")
    from nanodrr.data import Subject
    from nanodrr.drr import render

    def tensor(array):
        return torch.tensor(np.array(array), dtype=torch.float32, device="cuda")

    mu = tensor(ct.attenuation().values)[None, None]
    world_from_voxel = ct.world_from_index[:, [2, 1, 0, 3]]
    placement = map(
        tensor,
        (
            world_from_voxel,
            np.linalg.inv(world_from_voxel),
            Subject._make_voxel_to_grid(mu.shape),
            ct.center,
        ),
    )
    subject = Subject(mu, torch.zeros_like(mu), *placement, max_label=0, convert_to_mu=False)
    parts = [camera.decompose(ct.center) for camera in cameras]
    from_corner = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # its pixel centres are at halves
    k_inv = tensor([np.linalg.inv(from_corner @ k) for k, _, _ in parts])
    rt_inv = tensor([np.linalg.inv(np.r_[np.c_[r, t], [[0, 0, 0, 1]]]) for _, r, t in parts])
    distances = tensor([sdd] * len(cameras))

    @torch.no_grad()
    def draw(samples):
        images = render(subject, k_inv, rt_inv, distances, *cameras[0].shape, n_samples=samples)
        torch.cuda.synchronize()
        return images[:, 0]

    return draw
