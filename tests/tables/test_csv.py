"""`nonmax run` on CSV and TSV, as programs write them and as people save them."""

from importlib.resources import files

import numpy as np
import oracle
import polars as pl
import pytest
from commands import fails, save, succeeds

HEADER = "image,label,score,xmin,ymin,xmax,ymax,note"
ROWS = [
    "007,café,0.80,1.50,0,11.5,10,007",
    '007,café,0.9,0.12345678901234567890,0,10,10,"said ""a"""',
    "007,cafè,0.7,0,0,10,10,",
    '7,café,6e-1,0,0,10,10,"=1+1"',
]


def text(*lines):
    return "".join(line + "\n" for line in lines)


CLEAN, KEPT = text(HEADER, *ROWS), text(HEADER, *ROWS[1:])


@pytest.fixture
def saved(tmp_path):
    def save(content, name="boxes.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("class_agnostic", [False, True])
def test_the_sample_matches_the_oracle(class_agnostic):
    path = files("nonmax") / "sample" / "candidates.csv"
    frame, lines = pl.read_csv(path), path.read_text().splitlines()
    classes = None if class_agnostic else frame["label"]
    rows = oracle.nms(
        frame[:, 3:], frame["score"], 0.4, classes=classes, groups=frame["image"], score_threshold=0.05
    )
    printed = succeeds("run", path, "--iou", 0.4, "--score", 0.05, *["--class-agnostic"] * class_agnostic)
    assert printed.out.splitlines() == [lines[0], *(lines[row + 1] for row in np.sort(rows))]
    assert "box: xmin, ymin, xmax, ymax (xyxy); score: score; class: label; image: image" in printed.err
    assert f"kept {len(rows)} of 580" in printed.err


@pytest.mark.parametrize(
    "save_as",
    [
        lambda text: text,
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: 'Run of 5" tiles, June\n\n' + text,
        lambda text: "sep=;\n" + text.replace(",", ";"),
        lambda text: text.replace(HEADER, HEADER.upper().replace("MIN", " Min")),
        lambda text: text.replace(",0,", " , 0 ,").replace("7,café,0.9", "7, café ,0.9"),
        lambda text: text.replace("said ", "two\nlines, "),
        lambda text: text.replace("\n", ",,\n"),
    ],
)
def test_rows_go_out_as_they_came(saved, save_as):
    content = save_as(CLEAN)
    expected = (
        save_as(KEPT).replace('"=1+1"', "=1+1")
        if "two\n" in content or "\n" not in content
        else save_as(KEPT)
    )
    assert succeeds("run", saved(content)).out == expected


def test_blank_rows_are_skipped(saved):
    assert succeeds("run", saved(text(HEADER, "", ROWS[0], "  ", ",,,,,,,", *ROWS[1:], "", ""))).out == KEPT


def test_one_record_of_two_lines(saved):
    content = text(HEADER, 'a,b,0.5,0,0,1,1,"two\n\nlines"')
    assert succeeds("run", saved(content)).out == content


def test_a_header_alone(saved):
    assert succeeds("run", saved(text(HEADER))).out == text(HEADER)


def test_a_name_with_glob_characters(saved):
    assert succeeds("run", saved(CLEAN, "run[1]*.csv")).out == KEPT


def test_only_changed_cells_are_rewritten_and_in_the_files_own_style(saved):
    path = saved("x1;y1;x2;y2;score\r\n0,50;0;10,0;10;0,90\r\n1;0;11,25;10;0,8\r\n")
    assert succeeds("run", path, "--method", "merge").out == "x1;y1;x2;y2;score\r\n0,50;0;11,25;10;0,90\r\n"


def test_boxes_written_as_lists(saved):
    path = saved(text("bbox,score", '"[0, 0, 10, 10]",0.9', '"[1, 0, 10, 10]",0.8'))
    assert "--box-format xywh" in fails("run", path)
    assert succeeds("run", path, "--box-format", "xywh").out == text("bbox,score", '"[0, 0, 10, 10]",0.9')


def test_fusing_files_whose_columns_differ(saved):
    first = saved(text("image,x1,y1,x2,y2,score", "a,0,0,10,10,0.75", "b,0,0,4,4,0.5"), "first.csv")
    second = saved(
        text("conf;file;xmin;ymin;xmax;ymax;by", "0,25;a;2;0;10;10;me", "0,5;c;0;0;4,5;4;me"), "second.csv"
    )
    assert succeeds("run", first, second, "--method", "fuse").out == text(
        "image,x1,y1,x2,y2,score,by", "a,0.5,0,10,10,0.5,", "b,0,0,4,4,0.25,", "c,0,0,4.5,4,0.25,me"
    )
    assert "same kinds of columns" in fails("run", first, saved(CLEAN), "--method", "fuse")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a,b,high,0,0,1,1,", "score is 'high', not a number"),
        ("a,b,,0,0,1,1,", "score is empty"),
        ("a,b,0.5,0,0", "xmax is empty"),
        (",b,0.5,0,0,1,1,", "image is empty"),
        ("a,b,nan,0,0,1,1,", "NaN"),
        ("a,b,0.5,5,0,1,1,", "--box-format xywh"),
        ('a,b,0.5,0,0,"1,234",1,', "xmax is '1,234', which is ambiguous"),
        ("a,b,0,5,0,0,1,1,x", "9 cells under 8 names"),
        ('a,b,0.5,0,0,1,1,"open', "is not closed"),
        ('a,b,0.5,0,0,1,1,5" tall', 'a stray "'),
    ],
)
@pytest.mark.parametrize("above", ["a,b,0.5,0,0,1,1,one\n", 'a,b,0.5,0,0,1,1,"two\nlines"'])
def test_a_bad_row_gives_its_file_line_and_cause(saved, above, row, cause):
    path = saved(text("A title", HEADER, above, row, ROWS[0]))
    message = fails("run", path)
    assert message.startswith(f"nonmax: {path}, line 5: ") and cause in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (CLEAN.encode("cp1252"), "line 2: this is not UTF-8"),
        (CLEAN.encode("utf-16"), "line 1: this is not UTF-8"),
        ("0,0,10,10,0.5\n", "what the 5 fields are"),
        ("x,y,w,h,score\n0,0,1,1,0.5\n", "--box-format xywh"),
        (
            "my shot,x1,y1,x2,y2,score\na,0,0,1,1,1\nb,0,0,1,1,1\nb,0,0,1,1,1\n",
            "--group-columns 'my shot'; if not, --one-image",
        ),
        ("x1,y1,x2,y2,score\n0,0,1,1,\x1b[2J\n", "'\\x1b[2J'"),
    ],
)
def test_an_unusable_file_names_the_cause(saved, content, cause):
    assert cause in fails("run", saved(content))


@pytest.mark.parametrize("method", ["nms", "merge"])
def test_the_row_of_an_image_without_detections_stays(saved, method):
    kept = text("image,x1,y1,x2,y2,score", "a,,,,,", "b,0,0,9,9,0.9")
    assert succeeds("run", saved(kept + "b,0,0,9,9,0.5\n"), "--method", method).out == kept


@pytest.mark.parametrize("header", ["image,score,geometry", "name,class,confidence,box"])
def test_a_header_alone_whose_cells_would_tell_the_shape(saved, header):
    assert succeeds("run", saved(text(header))).out == text(header)


@pytest.mark.parametrize("name", ["prediction", "type", "Common name", "vehicle_class"])
def test_a_column_that_may_hold_classes_is_asked_about(here, name):
    rows = "".join(f"a.jpg,{label},0,0,9,9,0.5\n" for label in ("cat", "dog", "dog"))
    assert "--class-column" in fails("run", save("a.csv", f"image,{name},x1,y1,x2,y2,score\n{rows}"))


@pytest.mark.parametrize("cell", ["[np.float32(0.0), np.int64(0), 9, 9]", "tensor([0., 0., 9., 9.])"])
def test_a_box_as_python_prints_it(here, cell):
    text = f'xyxy,score\n"{cell}",0.9\n'
    assert succeeds("run", save("a.csv", f'{text}"[0, 0, 9, 9]",0.8\n')).out == text


def test_the_answer_about_images_leaves_the_question_about_classes(saved):
    rows = [f"{flight},{kind},0,0,9,9,0.5\n" for flight in "ab" for kind in ("car", "car", "bus")]
    path = saved("flight,type,x1,y1,x2,y2,score\n" + "".join(rows))
    assert "--group-columns flight" in fails("run", path)
    for answer, images in [(["--group-columns", "flight"], 2), (["--one-image"], 1)]:
        assert "--class-column type; if not, --class-column ''" in fails("run", path, *answer)
        assert f"kept {2 * images} of 6" in succeeds("run", path, *answer, "--class-column", "type").err
        for none in (["--class-column", ""], ["--class-agnostic"]):
            assert f"kept {images} of 6" in succeeds("run", path, *answer, *none).err


def test_a_column_of_lists_in_which_every_box_changes(saved):
    path = saved('xyxy,score\n"[0,0,9,9]",.9\n"[1,0,10,9]",.8\n')
    assert succeeds("run", path, "--method", "merge").out == 'xyxy,score\n"[0.0, 0.0, 10.0, 9.0]",.9\n'
