"""Text without a header: which format it is taken for, and when it is asked about."""

from pathlib import Path

import numpy as np
import pytest
from commands import fails, save, succeeds

from nonmax.tables import _files as files
from nonmax.tables._columns import Hints

pytestmark = pytest.mark.usefixtures("here")

KITTI = "Car -1 -1 0.1 100 150 180 200 1.5 1.6 4.0 {x} 1.7 {z} {turn} {score}\n"


@pytest.mark.parametrize(
    ("name", "line", "summary"),
    [
        ("a.txt", "100,200,40,30,0.93,4,-1,-1", "visdrone; box: left, top, width, height (xywh)"),
        ("a.txt", "1,-1,100,100,20,40,0.9,2,-1,-1", "class: class; image: frame"),
        ("a.txt", "1,7,100,100,20,40,0.9,-1,-1,-1", "mot; "),
        ("a.txt", "1,7,100,100,20,40,0.9,56,-1", "class: class; image: frame"),
        ("a.txt", "1,-1,100,100,20,40,35.2,-4.1,2.5,0", "class: none; image: frame"),
        ("a.csv", "1,-1,100,100,20,40,0.9", "mot; "),
        ("a.txt", "2008_000123 0.9 48 240 195 371", "voc; "),
        ("Task2_ship.txt", "a 0.9 48 240 195 371", "voc; "),
        ("a.txt", "0 .5 .5 .2 .2 .9 1", "yolo; "),
        ("a.txt", "0 .3 .5 .5 .4 .9\n1 .5 .5 .5 .4 .8", "yolo; "),
        ("a.txt", "1,-1,100,100,20,40,0.9,-1,-1,-1,0.1,0.7,0.2", "mot; "),
        ("a.txt", "1,-1,100,100,20,40,0.9,0,0,0", "mot; "),
        ("a.txt", "1,-1,100,100,20,40,0.9,3", "class: class; image: frame"),
        ("a.txt", "100,200,40,30,0.93,4,0,0", "visdrone; "),
        ("a.txt", "0 0 9 0 9 9 0 9 plane 0.9", "score: score; class: class"),
        (
            "a.txt",
            "Car -1 -1 -10 100 150 180 200 -1 -1 -1 -1000 -1000 -1000 -10 0.9",
            "box: left, top, right",
        ),
        ("a.txt", "3 -1 " + KITTI.format(x=1, z=9, turn=0, score=0.5), "(cxcyczlwh_rad)"),
        ("a.txt", "# x1 y1 x2 y2 score\n0  0  9  9 0.5", "box: x1, y1, x2, y2 (xyxy)"),
    ],
)
def test_a_format_that_the_values_bear_out(name, line, summary):
    printed = succeeds("run", save(name, line.strip() + "\n"))
    assert summary in printed.err and printed.out == line.strip() + "\n"


@pytest.mark.parametrize(
    ("line", "candidates"),
    [
        ("64,200,480,200,480,230,64,230,0.99", []),
        ("0 100 100 20 20 0.9", []),
        ("3 0.91 0.3 0.7 0.2 0.2", []),
        ("10,20,110,220,0.9", []),
        ("1,-1,100,100,20,40,1,0.9,-1,-1", []),
        ("0 0.61 0.5 0.5 0.1 0.2\n0 0.45 0.505 0.5 0.1 0.2\n0 0.33 0.3 0.6 0.1 0.15", ["yolo"]),
        ("plane 0.9 0 0 9 0 9 9 0 9", ["dota"]),
        ("1,2,100,100,120,140,0.9", ["mot"]),
        ("person 0.9 48 240 195 371", ["voc"]),
        ("0 0.5 0.5 0.2 0.2 0.45 0.42 0.55 0.58 0.9", ["yolo-seg", "yolo-pose"]),
    ],
)
def test_weak_evidence_gives_a_question_that_names_only_the_candidates(line, candidates):
    message = fails("run", save("a.txt", line))
    assert "--columns" in message
    assert [word for word in message.split() if word in files.FORMATS] == candidates


@pytest.mark.parametrize("top", ["# a b c d e f", "#a,b,c,d,e,f", "% a b c d e f", "title\n# a b c d e f"])
def test_a_header_in_a_comment_is_never_denied(top):
    message = fails("run", save("a.txt", top + "\n" + "0 0 9 9 0.5 1\n" * 3))
    assert "--columns" in message and "no header" not in message


def test_a_header_is_never_denied():
    for name in ("a.csv", "a.txt"):
        message = fails("run", save(name, "1st,2nd,3rd,4th,p\n0,0,1,1,0.5\n"))
        assert "no box columns among '1st'" in message and "no header" not in message


@pytest.mark.parametrize("tail", ["1,1,0.86", "1,-1,-1,-1"])
def test_ground_truth_has_no_scores(tail):
    assert "no scores" in fails("run", save("gt.txt", f"1,1,912,484,97,109,{tail}\n"))
    assert "no scores" in fails("run", "gt.txt", "--format", "mot")


@pytest.mark.parametrize(
    ("text", "box_format", "bounds"),
    [
        ("0 .5 .5 .5 .5\n", "cxcywh", [0.25, 0.25, 0.75, 0.75]),
        ("0 0 0 .5 0 .5 .25 0 .25\n", "xyxyxyxy", [0, 0, 0.5, 0.25]),
        ("0 0 0 .5 0 .5 .25\n", "polygon", [0, 0, 0.5, 0.25]),
        ("1,1,9,4,2,1,1,1,0.8\n", "xywh", [9, 4, 11, 5]),
        ("9,4,2,1,1,4,0,1\n", "xywh", [9, 4, 11, 5]),
        ("imagesource:GoogleEarth\ngsd:0.1\n0 0 9 0 9 4 0 4 ship 0\n", "xyxyxyxy", [0, 0, 9, 4]),
        ("x1,y1,x2,y2\n0,0,9,4\n", "xyxy", [0, 0, 9, 4]),
    ],
)
def test_labels_are_read_without_scores(text, box_format, bounds):
    labels = files.read(save("a.txt", text), Hints(scored=False)).predictions
    assert (labels.box_format, labels.bounds.tolist(), labels.scores.tolist()) == (box_format, [bounds], [1])


def test_columns_name_the_fields():
    lines = ["a 7 0.9 0 0 10 10 x y\n", "a 8 0.8 1 0 12 10 z\n", "b 9 0.7 0 0 10 10\n"]
    path, columns = save("a.dat", "".join(lines)), "image,_,score,x1,y1,x2,y2,..."
    assert succeeds("run", path, "--columns", columns).out == lines[0] + lines[2]
    assert succeeds("run", path, "--columns", columns, "--method", "merge").out == (
        "a 7 0.9 0 0 12 10 x y\n" + lines[2]
    )
    assert "line 1: 9 fields, not" in fails("run", path, "--columns", columns[:-4])
    assert "each name once" in fails("run", path, "--columns", "x1,x1")


def test_a_folder_with_columns_has_a_file_an_image():
    for name in "ab":
        save(f"in/{name}.txt", "cat 0.9 0 0 9 9\ncat 0.8 0 0 9 9\ndog 0.7 0 0 9 9\n")
    assert "kept 4 of 6" in succeeds("run", "in", "-o", "out", "--columns", "class,score,x1,y1,x2,y2").err
    assert Path("out/b.txt").read_text() == "cat 0.9 0 0 9 9\ndog 0.7 0 0 9 9\n"


def test_kitti_is_compared_in_space():
    """All point right and towards the camera: a car ahead of the first overlaps it, one beside not."""
    step = 1.3 / np.sqrt(2)
    first, ahead, beside = (
        KITTI.format(x=x, z=20 + z, turn=0.785, score=score)
        for x, z, score in [(0, 0, 0.9), (step, -step, 0.8), (step, step, 0.7)]
    )
    path = save("000001.txt", first + ahead + beside)
    assert succeeds("run", path, "--iou", 0.3).out == first + beside
    assert succeeds("run", path, "--box-columns", "left,top,right,bottom").out == first


def test_a_late_line_that_contradicts_the_format_is_found():
    lines = [f"{frame},-1,0,0,10,10,0.5,-1,-1,-1\n" for frame in range(1, 5000)]
    lines[3332] = "3333,-1,0,0,10\n"
    assert "line 3333: 5 fields" in fails("run", save("det.txt", "".join(lines)))


def test_merged_outlines_are_written_as_outlines():
    path = save("a.txt", "0 0 0 .5 0 .5 .5 .25 .25 0 .5 .9 3\n0 0 0 .5 0 .5 .5 0 .5 .8 4\n")
    label, *outline, score, track = succeeds("run", path, "--method", "merge").out.split()
    assert (label, score, track) == ("0", ".9", "3")
    assert {*map(tuple, np.array(outline, float).reshape(-1, 2))} == {(0, 0), (0.5, 0), (0.5, 0.5), (0, 0.5)}


def test_soft_nms_does_not_drop_a_negative_score_unasked():
    path = save("det.txt", "1,-1,0,0,9,9,0.5\n1,-1,50,0,9,9,-0.3\n")
    assert "line 2: the score is -0.3" in fails("run", path, "--method", "soft")
    assert "line 2: " in fails("run", path, path, "--method", "fuse")
    assert succeeds("run", path, "--method", "soft", "--score", 0).out == "1,-1,0,0,9,9,0.5\n"


@pytest.mark.parametrize("line", ["0 {} .3 {} .5 .9", "1,-1,{}e3,300,{}e3,500,.9"])
def test_corners_are_not_taken_for_sizes(line):
    lines = (line.format(x, x + 0.125) + "\n" for x in (0.125, 0.25, 0.5))
    assert "--columns" in fails("run", save("a.txt", "".join(lines)))


@pytest.mark.parametrize("first", ["#DIV/0!,-1,0,0,9,9,.5", "Detections of run 5", "A title,,,,,,"])
def test_a_first_line_that_is_no_detection_is_named(first):
    assert "line 1: " in fails("run", save("a.txt", f"{first}\n" + "1,-1,0,0,9,9,.5\n" * 2))


@pytest.mark.parametrize("place", ["-1000 -1000 -1000", "0 0 0", "1 1 1"])
def test_kitti_with_sizes_but_no_places_is_compared_in_the_image(place):
    lines = [f"Car 0 0 0 {x} 0 {x + 50} 80 1.5 1.6 4 {place} 0.3 0.{9 - x % 7}\n" for x in (0, 2, 300)]
    assert succeeds("run", save("a.txt", "".join(lines))).out == lines[0] + lines[2]


@pytest.mark.parametrize("method", ["nms", "merge"])
def test_comments_stay_in_their_places(method):
    lines = [
        "# run 3\n",
        "0 .5 .5 .25 .25 .9\n",
        "# next\n",
        "0 .5 .5 .25 .25 .8\n",
        "1 .5 .5 .25 .25 .7\n",
        "# end\n",
    ]
    expected = "".join(lines[:3] + lines[4:])
    assert succeeds("run", save("in/a.txt", "".join(lines)), "--method", method).out == expected
    save("in/b.txt", "# nothing\n")
    succeeds("run", "in", "-o", "out", "--method", method)
    assert (Path("out/a.txt").read_text(), Path("out/b.txt").read_text()) == (expected, "# nothing\n")


@pytest.mark.parametrize("option", [("--format", "mot"), ("--columns", "frame,_,left,top,w,h,score")])
def test_a_header_above_named_fields_is_kept(option):
    text = "frame,id,x,y,w,h,conf\n1,-1,0,0,9,9,0.9\n"
    assert succeeds("run", save("a.txt", text + "1,-1,0,0,9,9,0.8\n"), *option).out == text


def test_a_header_of_unknown_names_is_a_header():
    text = "nm bx by bw bh p\na 0 0 9 9 0.9\n"
    path = save("a.txt", text + "a 0 0 9 9 0.8\n")
    assert "no box columns among 'nm', 'bx'" in fails("run", path)
    assert succeeds("run", path, "--columns", "image,left,top,w,h,score").out == text


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("# x1 y1 x2 y2 score\n0 0 9 9 0.9\n", "# score x1 y1 x2 y2\n0.8 50 50 60 60\n"),
        ("1,-1,0,0,9,9,0.9,-1,-1,-1\n", "1 -1 50 50 9 9 0.8 -1 -1 -1\n"),
    ],
)
def test_lines_with_other_fields_or_separators_do_not_share_a_file(first, second):
    assert "cannot share one file" in fails("run", save("a.txt", first), save("b.txt", second), "--one-image")


def test_a_folder_is_not_read_under_the_first_of_its_headers():
    save("in/a.txt", "# x1 y1 x2 y2 score\n0 0 9 9 0.9\n")
    save("in/b.txt", "# y1 x1 y2 x2 score\n0 0 9 5 0.8\n")
    assert "b.txt, line 1: this header is not the first one" in fails("run", "in", "-o", "out")
