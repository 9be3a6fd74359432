from swarmfit.xray.camera import Camera
from swarmfit.xray.render import render
from swarmfit.xray.volume import Volume
from swarmfit.xray.files.volumes import read_volume
from swarmfit.xray.files.radiographs import read_radiograph
