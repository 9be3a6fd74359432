"""The defaults that the X-ray functions and the commands share. Importing this loads nothing."""

from typing import Final

# Of a mobile C-arm, in mm.
SOURCE_TO_DETECTOR: Final = 1020.0
SOURCE_TO_ISOCENTER: Final = 700.0

# In degrees and mm.
MAX_ROTATION: Final = 20
MAX_TRANSLATION: Final = 50
MAX_BONE_ROTATION: Final = 15
MAX_BONE_TRANSLATION: Final = 15
# Holds a lumbar vertebra.
REGION_RADIUS: Final = 50

METRIC: Final = "gradient-correlation"
STRATEGY: Final = "auto"
# Pixels across the CT's image, for a search on one level.
RESOLUTION: Final = 64
