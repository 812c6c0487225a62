"""The names that detectors and annotation tools give their columns, as `plain` spells them."""

import re
from functools import lru_cache
from itertools import product


@lru_cache(1 << 12)
def plain(name: str) -> str:
    """A name without its letter case and punctuation: "X_Min" is "xmin"."""
    return re.sub(r"[\W_]", "", name.casefold())


def _sets(*spellings: str) -> list[tuple[str, ...]]:
    return [tuple(spelling.split()) for spelling in spellings]


def _with_sizes(*points: str) -> list[tuple[str, ...]]:
    # Beside box_w and box_h, a bare width and height are the image's.
    sizes = [f"{of}{w} {of}{h}" for of in ("bbox", "box", "") for w, h in ("wh", ("width", "height"))]
    return _sets(*(f"{point} {size}" for point, size in product(points, sizes)))


def _joined(stems: str, endings: str) -> list[str]:
    return [stem + ending for stem in stems.split() for ending in ["", *endings.split()]]


# Where several sets are complete, the first is taken. None: the names leave the format open.
BOXES: dict[str | None, list[tuple[str, ...]]] = {
    "xyxyxyxy": _sets("x1 y1 x2 y2 x3 y3 x4 y4", "x0 y0 x1 y1 x2 y2 x3 y3"),
    "xyzxyz": _sets("xmin ymin zmin xmax ymax zmax", "x1 y1 z1 x2 y2 z2", "minx miny minz maxx maxy maxz"),
    "xyxy": _sets(
        "xmin ymin xmax ymax",
        "x1 y1 x2 y2",
        "x0 y0 x1 y1",
        "x y x2 y2",
        "left top right bot",
        "left top right bottom",
        "minx miny maxx maxy",
        "xtl ytl xbr ybr",
        "startx starty endx endy",
        "topleftx toplefty bottomrightx bottomrighty",
    ),
    "xywh": _with_sizes("left top", "xmin ymin", "x1 y1", "x0 y0"),
    "cxcywh": _with_sizes(
        "cx cy", "xc yc", "xcenter ycenter", "centerx centery", "xcentre ycentre", "centrex centrey"
    ),
    None: _with_sizes("x y"),
}
# Lidar boxes, less their heading.
CUBOIDS = [
    (*centre, *size)
    for centre, size in product(_sets("x y z", "cx cy cz"), _sets("l w h", "length width height", "dx dy dz"))
]
HEADINGS = ["yaw", "heading", "rz", "rotz"]
# These are shapes only where there is no box.
INTERVALS = _sets("start end", "starttime endtime", "tstart tend", "onset offset", "starts ends")
POINTS = _sets("x y z", "x y", "cx cy", "xcoord ycoord", "centroidx centroidy", "easting northing")
BOX_PREFIXES = ["", "bbox", "box", "bb", "boundingbox"]
TILE_PREFIXES = ["tile", "window", "slice", "patch"]
PACKED_BOXES = ["bbox", "box", "boxes", "bboxes", "boundingbox", "xyxy", "xywh", "cxcywh", "box2d", "rbox"]
PACKED_BOXES += ["predboxes", "detectionboxes"]
GEOMETRIES = re.compile(r"(?!tile|window|slice|patch|image|scene).*(geom|wkt|wkb|polygon).*")
OUTLINES = ["segmentation", "segments", "mask", "rle", "polygon", "poly", "points", "contour", "outline"]
ANGLES = [*_joined("angle theta rotation rot", "deg rad degrees radians"), "r"]
AREAS = ["area", "shapearea", "bboxarea", "boxarea", "aream2", "areapx"]
SIZES = _sets("bboxw bboxh", "bboxwidth bboxheight", "boxw boxh", "boxwidth boxheight", "w h", "width height")
CENTRES = _sets(
    *dict.fromkeys(" ".join(names[:2]) for names in BOXES["cxcywh"]), "x y", "centroidx centroidy"
)

SCORES = _joined("score conf confidence prob probability", "s") + _joined(
    "confidencescore detectionscore detectionprobability trackingscore predscore", "s"
)
CLASSES = [
    prefix + name
    for prefix in ("", "pred", "predicted", "object", "detection")
    for name in _joined("class category label cls classification species tag", "id idx index name label s es")
] + ["detectionname", "trackingname"]
CLASSES += ["valuerectanglelabels", "rectanglelabels", "polygonlabels"]  # Label Studio
# These are asked about where no column is sure to hold the classes.
MAYBE_CLASSES = re.compile(
    r"(.*(class|classes|labels?|category|categories|species|types?)|kinds?|cat|taxon)(ids?|names?)?"
    r"|((common|scientific|object|obj|cell)?name|prediction)s?"
)
MODELS = _joined("model detector", "id name")

# An image is named by every such column together: a video and a frame, say.
IMAGES = _joined(
    "image img file photo picture slide path sampletoken",
    "id idx index name path file filename url no number key",
)
FRAMES = _joined("frame page", "id idx index no num number")
SERIES = _joined("video sequence seq clip camera cam scene folder document", "id name path file")
GROUPS = SERIES + IMAGES + FRAMES

# A column that may pick an image out of a video or a volume, or may only say when each row was logged.
MOMENTS = re.compile(
    r"(frame|time|date|slice).*|.*(frame|time|timestamp)|t|z|ts|pts|sec|seconds|plane|source"
)

# These describe a box, so they cannot be what names its image.
DETAILS = {
    *_joined("track tracker object detection annotation box row building", "id idx index"),
    *["", "index", "unnamed0", "fid", "uuid", "geometry", "geom", "wkt", "segmentation", "keypoints", "mask"],
    *["area", "iscrowd", "width", "height", "w", "h", "imagewidth", "imageheight"],
    *["objectness", "objecttype", "shapetype", "geomtype", "geometrytype"],
    *OUTLINES,
    *SCORES,
    *CLASSES,
    *MODELS,
}
