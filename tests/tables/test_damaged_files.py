"""A damaged file gives a result or one line that names it, never a traceback."""

import json
import random

import pytest
from commands import call

BOX = {"type": "Polygon", "coordinates": [[[0, 0], [9, 1], [9, 9], [0, 9], [0, 0]]]}
FEATURE = {"type": "Feature", "properties": {"score": 0.8, "label": "é"}, "geometry": BOX}
FILES = {
    "a.csv": 'image,label,score,x1,y1,x2,y2,note\na,é,0.8,1.5,0,11,10,"x,y"\na,é,0.9,0,0,10,10,\n',
    "a.json": json.dumps([{"image_id": 1, "category_id": 1, "bbox": [1.5, 0, 10, 10], "score": 0.8}] * 2),
    "a.geojson": json.dumps({"type": "FeatureCollection", "features": [FEATURE] * 2}),
    "yolo.txt": "0 0.5 0.5 0.2 0.2 0.8\n0 0.51 0.5 0.2 0.2 0.9\n",
    "det.txt": "1,-1,0,0,10.5,10,0.5,-1,-1,-1\n1,-1,1,0,10.5,10,0.6,-1,-1,-1\n",
    "Task1_ship.txt": "P1 0.8 0 1 1 0 10 9 9 10.5\nP1 0.9 0 1 1 0 10 9 9 10.5\n",
}
DEBRIS = [
    *'",;\n\r\t []{}:-#\0\ufeff',
    "",
    "",
    "null",
    "1e999",
    "9" * 30,
    "true",
    '""',
    "\\ud800",
    "[]",
    "{}",
]


def damaged(text, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(DEBRIS) + text[at + rng.choice([0, 1, 1, 3, 4, 30]) :]
    return text


@pytest.mark.parametrize("name", FILES)
def test_damage(tmp_path, name):
    rng, path = random.Random(0), tmp_path / name
    for _ in range(40):
        path.write_bytes(damaged(FILES[name], rng).encode())
        status, _ = call(["run", path, "--method", rng.choice(["nms", "soft"])])
        assert status == 0 or (name in status and "\n" not in status), path.read_bytes()
