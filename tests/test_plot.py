import base64
import io
import itertools
import re

import numpy as np
import pytest
import torch
from PIL import Image, ImageColor

from nonmax.plot import animate, before_after, draw, side_by_side
from nonmax.plot._backdrop import MAT
from nonmax.plot._canvas import ALARM, PALETTE, Canvas

BLACK = np.zeros((200, 300, 3), np.uint8)
SIZE = 300 + 2 * MAT  # shows BLACK at its own size
BOXES = np.array([[20.0, 60, 120, 160], [30, 70, 130, 170], [180, 60, 280, 160]])
SCORES = np.array([0.9, 0.8, 0.7])


def where(picture, colour, tolerance=40):
    """The pixels of about that colour, as a mask."""
    return np.abs(np.asarray(picture).astype(int) - ImageColor.getrgb(colour)).max(2) <= tolerance


def painted(picture, x, y, colour=PALETTE[0]):
    """Whether the colour is at that point of the photo."""
    return where(picture, colour)[MAT + y - 1 : MAT + y + 2, MAT + x - 1 : MAT + x + 2].any()


def panels(picture):
    top = picture.height - 16 - (200 + 2 * MAT)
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
    draw(faces, rng.random(140), image=np.zeros((440, 600)), size=600 + 2 * MAT)
    labels = [rectangle for _, rectangle in written]
    assert len(labels) > 130
    for a, b in itertools.combinations([*labels, *(faces + MAT)], 2):
        assert min(a[2], b[2]) <= max(a[0], b[0]) or min(a[3], b[3]) <= max(a[1], b[1])


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ({"classes": [1.0]}, "#1 0.90"),
        ({"classes": [1], "names": ["cat", "dog"]}, "dog 0.90"),
        ({"classes": [17], "names": {17: "piéton"}}, "piéton 0.90"),
        ({"classes": ["$\\bad{$\nname"]}, "$\\bad{$ name 0.90"),
    ],
)
def test_labels_are_plain_text(options, label, written):
    draw(BOXES[:1], SCORES[:1], image=BLACK, **options)
    assert [text for text, _ in written] == [label]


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
        ({"boxes": [[0, 0, 0, 1, 1, 1]] * 3, "box_format": "xyzxyz"}, "cannot be drawn"),
    ],
)
@pytest.mark.parametrize("function", [before_after, draw, animate])
def test_bad_input_is_named(function, changes, message):
    with pytest.raises(ValueError, match=message):
        function(**{"boxes": BOXES, "scores": SCORES} | changes)


def test_each_step_marks_what_it_removes(written):
    frames = animate(BOXES, SCORES, image=BLACK, size=SIZE).frames
    assert [where(frame, ALARM).any() for frame in frames] == [False, True, False, False]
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
    picture = draw(boxes, np.linspace(1, 0, 2400), image=np.zeros((400, 600)), size=600 + 2 * MAT)
    cells = np.asarray(picture)[MAT:-MAT, MAT:-MAT].reshape(40, 10, 60, 10, 3)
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
