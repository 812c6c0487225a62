"""What the package knows of each kind of shape that has a `box_format`: a class each."""

from nonmax._core.box_formats import BOX_FORMATS
from nonmax._core.kinds.kind import Kind
from nonmax._core.kinds.masks import Mask
from nonmax._core.kinds.polygons import Polygon
from nonmax._core.kinds.rotated import Lidar, Quad, Rotated
from nonmax._core.kinds.upright import Cuboid, Interval, UprightBox

_CLASSES: dict[str, type[Kind]] = {
    "upright": UprightBox,
    "rotated": Rotated,
    "quad": Quad,
    "cuboid": Cuboid,
    "lidar": Lidar,
    "interval": Interval,
    "polygon": Polygon,
    "mask": Mask,
}
KINDS = {name: _CLASSES[entry.shape](name) for name, entry in BOX_FORMATS.items()}
