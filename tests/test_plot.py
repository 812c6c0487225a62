import base64
import io
import itertools
import re
import struct

import cv2
import numpy as np
import pytest
import shapely
import torch
from PIL import Image, ImageColor, TiffImagePlugin
from pycocotools import mask as coco_masks

from nonmax.plot import animate, before_after, draw, side_by_side
from nonmax.plot._backdrop import MARGIN
from nonmax.plot._canvas import PALETTE, RED, Canvas
from nonmax.plot._tracing import traced

BLACK = np.zeros((200, 300, 3), np.uint8)
SIZE = 300 + 2 * MARGIN  # shows BLACK at its own size
BOXES = np.array([[20.0, 60, 120, 160], [30, 70, 130, 170], [180, 60, 280, 160]])
SCORES = np.array([0.9, 0.8, 0.7])


def where(picture, colour, tolerance=40):
    """The pixels of about that colour, as a mask."""
    return np.abs(np.asarray(picture).astype(int) - ImageColor.getrgb(colour)).max(2) <= tolerance


def painted(picture, x, y, colour=PALETTE[0]):
    """Whether the colour is at that point of the photo."""
    return where(picture, colour)[MARGIN + y - 1 : MARGIN + y + 2, MARGIN + x - 1 : MARGIN + x + 2].any()


def panels(picture):
    top = picture.height - 16 - (200 + 2 * MARGIN)
    return [picture.crop((left, top, left + SIZE, picture.height)) for left in (16, 32 + SIZE)]


@pytest.fixture
def written(monkeypatch):
    """Every text that is drawn, with the rectangle it covers."""
    texts, write = [], Canvas.write

    def record(self, text, x, baseline, size, colour, bold=False):
        texts.append((text, (x, baseline - 0.75 * size, x + self.measure(text, size, bold), baseline)))
        write(self, text, x, baseline, size, colour, bold)

    monkeypatch.setattr(Canvas, "write", record)
    return texts


def test_a_removed_box_is_in_the_first_panel_only(written):
    before, after = panels(before_after(BOXES, SCORES, image=BLACK, size=SIZE))
    assert painted(before, 130, 120)
    assert not painted(after, 130, 120)
    assert painted(after, 120, 120)
    assert painted(after, 280, 120, PALETTE[1])
    assert {"3 candidates", "2 kept at IoU threshold 0.5", "0.90", "0.70"} <= {text for text, _ in written}


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"iou_threshold": 0.7}, 3),
        ({"iou_threshold": 0.7, "metric": "ios"}, 2),
        ({"classes": [0, 1, 0]}, 3),
        ({"classes": [0, 1, 0], "class_agnostic": True}, 2),
        ({"score_threshold": 0.75}, 1),
        ({"score_threshold": 1}, 0),
        ({"max_detections": 1}, 1),
    ],
)
@pytest.mark.parametrize("function", [before_after, animate])
def test_the_options_of_nms_apply(function, options, kept, written):
    function(BOXES, SCORES, **options, size=200)
    assert written[-1][0].startswith(f"{kept} kept")


def test_a_rotated_box_turns_the_right_way():
    options = {"image": BLACK, "size": SIZE}
    clockwise = draw([[150, 100, 160, 40, 30]], [0.5], box_format="cxcywh_deg", **options)
    counter = draw([[150, 100, 160, 40, 30]], [0.5], box_format="cxcywh_deg_ccw", **options)
    assert painted(clockwise, 219, 140)  # the middle of its right end
    assert not painted(counter, 219, 140)
    assert painted(counter, 219, 60)


def test_labels_in_a_crowd_cover_neither_each_other_nor_a_face(written):
    rng = np.random.default_rng(0)
    corner = np.stack(np.divmod(np.arange(140), 10), 1) * 40 + rng.uniform(20, 30, (140, 2))
    faces = np.hstack([corner, corner + 18])
    draw(faces, rng.random(140), image=np.zeros((440, 600)), size=600 + 2 * MARGIN)
    labels = [rectangle for _, rectangle in written]
    assert len(labels) > 130
    for a, b in itertools.combinations([*labels, *(faces + MARGIN)], 2):
        assert min(a[2], b[2]) <= max(a[0], b[0]) or min(a[3], b[3]) <= max(a[1], b[1])


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ({"classes": [1.0]}, "#1 0.90"),
        ({"classes": ["1"]}, "#1 0.90"),
        ({"classes": [1], "names": ["cat", "dog"]}, "dog 0.90"),
        ({"classes": [17], "names": {17: "piéton"}}, "piéton 0.90"),
        ({"classes": ["$\\bad{$\nname"]}, "$\\bad{$ name 0.90"),
    ],
)
def test_labels_are_plain_text(options, label, written):
    draw(BOXES[:1], SCORES[:1], image=BLACK, **options)
    assert [text for text, _ in written] == [label]


def test_a_picture_holds_none_of_its_photos_metadata(tmp_path):
    exif = Image.Exif()
    exif[0x013B] = "the owner"
    Image.fromarray(BLACK).save(tmp_path / "photo.jpg", exif=exif, comment="at home")
    with Image.open(tmp_path / "photo.jpg") as opened:
        for photo in tmp_path / "photo.jpg", opened:
            assert draw(BOXES, SCORES, image=photo).info == {}
        assert opened.info["comment"] == b"at home"


def test_every_form_of_a_photo_gives_the_same_picture(tmp_path):
    photo = np.random.default_rng(0).integers(0, 256, BLACK.shape, dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6  # stored on its side
    Image.fromarray(np.rot90(photo)).save(tmp_path / "turned.png", exif=exif)
    forms = (
        Image.fromarray(photo),
        photo / 255,
        torch.from_numpy(photo).permute(2, 0, 1),
        tmp_path / "turned.png",
    )
    for form in (*forms, photo.astype(np.uint16) * 257):
        assert draw(BOXES, SCORES, image=form) == draw(BOXES, SCORES, image=photo)


def test_a_large_jpeg_on_its_side_is_cropped_where_it_is_asked(tmp_path):
    photo, exif = np.zeros((4000, 6000), np.uint8), Image.Exif()
    photo[:1000, 3000:], exif[0x0112] = 255, 6
    Image.fromarray(np.rot90(photo)).save(tmp_path / "turned.jpg", exif=exif)
    picture = draw([], [], image=tmp_path / "turned.jpg", region=[1000, 0, 5000, 2000], size=100 + 2 * MARGIN)
    assert [
        picture.getpixel((MARGIN + x, MARGIN + y))[0] > 200 for x, y in [(55, 20), (45, 20), (55, 30)]
    ] == [
        1,
        0,
        0,
    ]


def test_fractions_and_tensors_give_the_same_picture():
    expected = before_after(BOXES, SCORES, image=BLACK, size=SIZE)
    assert before_after(BOXES / [300, 200, 300, 200], SCORES, image=BLACK, size=SIZE) == expected
    assert before_after(torch.tensor(BOXES), torch.tensor(SCORES), image=BLACK, size=SIZE) == expected


@pytest.mark.parametrize("boxes", [BOXES + 9e6, BOXES * 1e-7 - 73.9, BOXES * [1, 1e-3, 1, 1e-3], BOXES * 0])
def test_the_blank_grid_holds_boxes_in_any_units(boxes):
    picture = draw(boxes, SCORES)
    assert max(picture.size) == 720
    assert where(picture, PALETTE[0], 5).any()
    assert where(picture, PALETTE[1], 5).any()


def test_no_boxes_is_a_picture_too(written):
    before_after([], [])
    assert "0 candidates" in dict(written)


def test_a_broken_box_under_the_score_threshold_is_no_error(written):
    before_after([*BOXES, [np.nan] * 4, [9, 9, 0, 0]], [*SCORES, 0.1, 0.1], score_threshold=0.5)
    assert written[-1][0].startswith("2 kept")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"boxes": [*BOXES[:2], [9, 9, 0, 0]]}, "row 2"),
        ({"scores": SCORES[:2]}, "scores"),
        ({"image": np.zeros((9, 9, 9))}, "image must be"),
        ({"size": 10**6}, "size must be"),
        ({"boxes": [[0, 0, 0, 1, 1, 1]] * 3, "box_format": "xyzxyz", "image": BLACK}, "from above"),
        ({"boxes": BOXES[:, ::2], "box_format": "interval", "image": BLACK}, "does not go with intervals"),
        (
            {"boxes": np.ones((3, 50, 50), bool), "box_format": "mask", "image": BLACK},
            "50 x 50 and the photo",
        ),
        ({"region": [0, 0, 0, 9]}, "region must be"),
        ({"region": [400, 0, 500, 9], "image": BLACK}, "outside the photo, which covers x 0 to 300"),
        ({"extent": [0, 0, 9, 9]}, "there is none"),
        ({"boxes": BOXES + 5e5, "image": BLACK}, "nothing would show.*x 500020 to 500280"),
        ({"boxes": BOXES * 1e-5 + 48, "image": BLACK}, "nothing would show"),
    ],
)
@pytest.mark.parametrize("function", [before_after, draw, animate])
def test_bad_input_is_named(function, changes, message):
    with pytest.raises(ValueError, match=message):
        function(**{"boxes": BOXES, "scores": SCORES} | changes)


def test_each_step_marks_what_it_removes(written):
    frames = animate(BOXES, SCORES, image=BLACK, size=SIZE).frames
    assert [where(frame, RED).any() for frame in frames] == [False, True, False, False]
    assert "It removes 1 box with IoU > 0.5; 1 left" in dict(written)


def test_a_long_animation_skips_to_the_result(written):
    assert len(animate(BOXES, SCORES, max_steps=1).frames) == 3
    assert written[-1][0] == "2 kept, 1 of them in steps not shown"


@pytest.mark.parametrize("name", ["steps.gif", "steps.WEBP", "steps.png"])
def test_an_animation_is_saved_with_all_its_frames(name, tmp_path):
    animate(BOXES, SCORES, size=200).save(tmp_path / name)
    with Image.open(tmp_path / name) as file:
        assert file.n_frames == 4


def test_a_notebook_can_display_the_results():
    assert (
        side_by_side(draw(BOXES, SCORES, title="A"), draw(BOXES, SCORES))._repr_png_().startswith(b"\x89PNG")
    )
    html = animate(BOXES, SCORES, size=200)._repr_html_()
    assert Image.open(io.BytesIO(base64.b64decode(re.search(r'base64,(.*)"', html)[1]))).n_frames == 4


def test_every_box_of_thousands_is_drawn():
    corner = np.stack(np.divmod(np.arange(2400), 40), 1) * 10
    boxes = np.hstack([corner + 2, corner + 8])
    picture = draw(boxes, np.linspace(1, 0, 2400), image=np.zeros((400, 600)), size=600 + 2 * MARGIN)
    cells = np.asarray(picture)[MARGIN:-MARGIN, MARGIN:-MARGIN].reshape(40, 10, 60, 10, 3)
    assert cells.max((1, 3, 4)).min() > 100


def test_captions_count_scores_as_nms_does(monkeypatch):
    notes = []
    for module in "_pictures", "_animation":
        monkeypatch.setattr(
            f"nonmax.plot.{module}.captioned", lambda picture, _, note: notes.append(note) or picture
        )
    given = [[0, 0, 9, 9], [20, 0, 29, 9]], np.float32([0.7, 0.1])
    before_after(*given, score_threshold=0.7), animate(*given, score_threshold=0.7)
    assert notes[0] == "2 candidates, 1 scoring 0.7 or more" and notes[3] == "1 left"


def holed():
    """An L with a hole, as a polygon and as pixels."""
    polygon = shapely.box(20, 40, 220, 180) - shapely.box(120, 40, 220, 110) - shapely.box(50, 100, 90, 150)
    return polygon, shapely.contains_xy(polygon, *np.mgrid[:200, :300][::-1] + 0.5)


def test_a_polygon_and_its_masks_are_drawn_as_the_same_shape():
    polygon, pixels = holed()
    same_way = shapely.Polygon(polygon.exterior, [polygon.interiors[0].coords[::-1]])
    lengths = coco_masks.encode(np.asfortranarray(pixels, np.uint8))
    forms = [polygon, same_way], [pixels, lengths, pixels[::2, ::2]]
    for box_format, shapes in zip(["polygon", "mask"], forms, strict=True):
        for shape in shapes:
            picture = draw([shape], [0.9], box_format=box_format, image=BLACK, size=SIZE)
            assert all(painted(picture, *point) for point in [(120, 80), (170, 110), (50, 125)])
            inside, hole, notch = (
                picture.getpixel((MARGIN + x, MARGIN + y)) for x, y in [(150, 150), (70, 125), (180, 70)]
            )
            assert inside > hole == notch == (0, 0, 0)


def test_a_traced_mask_encloses_exactly_its_pixels():
    masks = np.random.default_rng(0).random((40, 9, 11)) < np.linspace(0.1, 0.9, 40)[:, None, None]
    centres = np.mgrid[:9, :11][::-1] + 0.5
    for mask, rings in zip(masks, traced(masks), strict=True):
        assert all((ring % 1 == 0).all() for ring in rings)
        assert (sum(shapely.contains_xy(shapely.Polygon(ring), *centres) for ring in rings) % 2 == mask).all()


def test_an_empty_mask_is_not_labelled_at_the_origin(written):
    masks = np.zeros((2, 200, 300), bool)
    masks[0, 50:90, 50:90] = True
    before_after(masks, [0.9, 0.8], box_format="mask", image=BLACK)
    assert {"0.90", "0.80"} & {text for text, _ in written} == {"0.90"}


def test_a_rasters_gaps_and_unused_bits_leave_its_contrast(tmp_path):
    ramp = np.tile(np.linspace(0, 4095, 300), (200, 1))
    Image.fromarray(np.where(ramp < 40, -9999, ramp).astype("f4")).save(tmp_path / "gaps.tif")
    cv2.imwrite(str(tmp_path / "deep.tif"), np.dstack([ramp] * 3).astype("u2"))
    for name in "gaps.tif", "deep.tif":
        picture = draw(BOXES[:1], SCORES[:1], image=tmp_path / name, size=SIZE)
        assert painted(picture, 150, 190, "#808080") and painted(picture, 295, 190, "#ffffff")


def test_a_lidar_box_is_seen_from_above_with_its_heading():
    options = {"box_format": "cxcyczlwh_rad", "image": BLACK, "extent": [-15, 10, 15, -10], "size": SIZE}
    picture = draw([[0, 0, 1, 12, 4, 2, np.pi / 2]], [0.9], **options)
    assert painted(picture, 170, 100) and painted(picture, 150, 160)
    assert painted(picture, 150, 80) and not painted(picture, 150, 120)


def test_an_interval_lies_at_the_height_of_its_score():
    picture = draw([[10, 20], [30, 60]], [0.9, 0.2], box_format="interval", region=[0, 72])
    for colour, start, end, score in (PALETTE[0], 100, 200, 0.9), (PALETTE[1], 300, 600, 0.2):
        row = where(picture, colour)[round((1.125 - score) / 1.25 * picture.height)]
        assert np.flatnonzero(row)[[0, -1]] == pytest.approx([start, end], abs=2)


def test_a_kept_point_shows_its_radius(written):
    points, options = [[100, 100], [110, 100], [200, 100]], {"image": BLACK, "size": SIZE}
    before, after = panels(before_after(points, SCORES, box_format="point", radius=40, **options))
    assert (
        before.getpixel((MARGIN + 111, MARGIN + 100))[1]
        > 100
        > after.getpixel((MARGIN + 111, MARGIN + 100))[1]
    )
    assert painted(after, 100, 100) and np.asarray(after)[MARGIN + 100, MARGIN + 139 : MARGIN + 141].any()
    assert written[-1][0] == "2 kept at radius 40"


TILES = np.array([[0, 0, 150, 200], [100, 0, 300, 200], [100, 0, 300, 200]])
PIECES = [[60, 60, 150, 120], [100, 60, 200, 120], [230, 140, 280, 180]]


@pytest.mark.parametrize(
    ("boxes", "options", "label", "note"),
    [
        (PIECES, {"method": "join", "tiles": TILES}, "0.90 joins a, b", "1 of them from 2 rows"),
        (BOXES, {"method": "fuse", "models": [0, 1, 1]}, "0.85 fuses a, b", "1 of them from 2 rows"),
        (BOXES, {"method": "merge"}, "0.90 merges a, b", "1 of them from 2 rows"),
        (BOXES, {"method": "soft-linear"}, "0.26 from 0.80, by a", "1 of them decayed"),
    ],
)
def test_a_label_says_what_was_joined_or_decayed(boxes, options, label, note, written):
    before_after(boxes, SCORES, image=BLACK, row_names="abc", **options)
    assert {label, "a", "b", "c"} <= set(dict(written))
    assert written[-1][0].endswith(note)
    assert len(animate(boxes, SCORES, size=200, **options).frames) > 3


def test_the_joined_shape_and_the_tiles_are_drawn():
    _, after = panels(before_after(PIECES, SCORES, method="join", tiles=TILES, image=BLACK, size=SIZE))
    assert painted(after, 60, 90) and painted(after, 200, 90) and not painted(after, 150, 90)
    lit = np.asarray(after)[MARGIN + 150 : MARGIN + 190].any((0, 2))
    assert lit[MARGIN + 100] and lit[MARGIN + 150] and not lit[MARGIN + 125]


def test_a_region_shows_a_part_of_the_whole_result(written):
    photo = np.random.default_rng(0).integers(0, 256, (600, 900, 3), dtype=np.uint8)
    boxes = np.vstack([BOXES + 300, [0, 0, 50, 50]])
    part = before_after(boxes, [*SCORES, 0.1], image=photo, region=[300, 300, 600, 500], size=SIZE)
    assert written[-1][0] == "3 kept at IoU threshold 0.5; 2 in sight"
    assert panels(part) == panels(before_after(BOXES, SCORES, image=photo[300:500, 300:600], size=SIZE))


UTM = BOXES * [0.5, -0.5, 0.5, -0.5] + [500_000, 4_000_000] * 2


def save_tiff(picture, path, tags=None, **options):
    directory = TiffImagePlugin.ImageFileDirectory_v2()
    directory.update(tags or {})
    picture.save(path, tiffinfo=directory, **options)


@pytest.mark.parametrize(
    "place",
    [
        {33550: (0.5, 0.5, 0.0), 33922: (10.0, 20.0, 0.0, 500_005.0, 3_999_990.0, 0.0)},
        {
            33550: (0.5, 0.5, 0.0),
            33922: (0.0, 0.0, 0.0, 500_000.25, 3_999_999.75, 0.0),
            34735: (1, 1, 0, 1, 1025, 0, 1, 2),
        },
        {34264: (0.5, 0.0, 0.0, 500_000.0, 0.0, -0.5, 0.0, 4_000_000.0, *[0.0] * 7, 1.0)},
        "0.5 0 0 -0.5 500000.25 3999999.75",
        [500_000, 4_000_000, 500_150, 3_999_900],
    ],
)
def test_map_coordinates_fall_on_a_georeferenced_photo(place, tmp_path):
    path, options = tmp_path / "scene.tif", {"extent": place} if isinstance(place, list) else {}
    save_tiff(Image.fromarray(BLACK), path, place if isinstance(place, dict) else None)
    if isinstance(place, str):
        path.with_suffix(".tfw").write_text(place.replace(" ", "\n"))
    expected = draw(BOXES, SCORES, image=BLACK, size=SIZE)
    on_map = draw(UTM[:, [0, 3, 2, 1]], SCORES, image=path, size=SIZE, **options)
    assert np.abs(np.subtract(on_map, expected, dtype=int)).max() <= 2
    assert options or draw(BOXES, SCORES, image=path, size=SIZE) == expected


def test_a_scene_past_pillows_limit_is_drawn_and_the_limit_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    Image.new("L", (3000, 2000)).save(tmp_path / "scene.tif", compression="tiff_deflate")
    assert painted(draw(BOXES * 10, SCORES, image=tmp_path / "scene.tif", size=SIZE), 20, 100)
    assert Image.MAX_IMAGE_PIXELS == 1000


def test_past_our_limit_only_an_overview_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("nonmax.plot._photos.MOST_PIXELS", 10**6)
    scene, *overviews = (Image.new("L", (30 * k, 20 * k), k) for k in (100, 20, 5, 15))
    save_tiff(scene, tmp_path / "scene.tif", {254: 1}, save_all=True, append_images=overviews)
    grey, mask = (struct.pack("<HHIH", 262, 3, 1, kind) for kind in (1, 4))  # the last page, as GDAL's masks
    (tmp_path / "scene.tif").write_bytes(mask.join((tmp_path / "scene.tif").read_bytes().rsplit(grey, 1)))
    options = {"image": tmp_path / "scene.tif", "size": SIZE}
    assert draw(BOXES * 10, SCORES, **options).getpixel((30, 30)) == (20, 20, 20)
    with pytest.raises(ValueError, match="3,000 x 2,000 pixels, over the limit"):
        draw(BOXES, SCORES, region=[0, 0, 300, 200], **options)
