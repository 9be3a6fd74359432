"""Where a CT lies in X-rays, and simulated X-rays of it."""

from swarmfit.xray.accuracy import PoseError, pose_error
from swarmfit.xray.camera import Camera
from swarmfit.xray.distortion import Distortion
from swarmfit.xray.files.dicom_camera import read_dicom_camera
from swarmfit.xray.files.radiographs import read_frames, read_radiograph
from swarmfit.xray.files.results import (
    load_json,
    save_csv,
    save_json,
    save_projected_points,
    save_transform,
)
from swarmfit.xray.files.tables import read_camera, read_points
from swarmfit.xray.files.views import read_view
from swarmfit.xray.files.volumes import read_labels, read_volume
from swarmfit.xray.phantom import spine_phantom
from swarmfit.xray.pictures import save_overlay
from swarmfit.xray.registration.bones import register_bones
from swarmfit.xray.registration.objective import PoseObjective
from swarmfit.xray.registration.region import Region
from swarmfit.xray.registration.register import register
from swarmfit.xray.registration.result import (
    Registration,
    RunnerUp,
    Step,
    Uncertainty,
    Verdict,
    ViewResult,
)
from swarmfit.xray.registration.settings import Flat
from swarmfit.xray.registration.tracker import track
from swarmfit.xray.render import render
from swarmfit.xray.report import save_report
from swarmfit.xray.simulation import Rod, simulate_radiograph
from swarmfit.xray.triangulation import miss_distance, triangulate
from swarmfit.xray.view import View
from swarmfit.xray.volume import Labels, Volume

__all__ = [
    "Camera",
    "Distortion",
    "Flat",
    "Labels",
    "PoseError",
    "PoseObjective",
    "Region",
    "Registration",
    "Rod",
    "RunnerUp",
    "Step",
    "Uncertainty",
    "Verdict",
    "View",
    "ViewResult",
    "Volume",
    "load_json",
    "miss_distance",
    "pose_error",
    "read_camera",
    "read_dicom_camera",
    "read_frames",
    "read_labels",
    "read_points",
    "read_radiograph",
    "read_view",
    "read_volume",
    "register",
    "register_bones",
    "render",
    "save_csv",
    "save_json",
    "save_overlay",
    "save_projected_points",
    "save_report",
    "save_transform",
    "simulate_radiograph",
    "spine_phantom",
    "track",
    "triangulate",
]
