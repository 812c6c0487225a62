"""The command as a process: its messages, its progress, and output that is whole or absent."""

import gzip
import os
import subprocess
import sys
from importlib.resources import files
from io import BytesIO, TextIOWrapper
from pathlib import Path
from unittest.mock import patch

import polars as pl
import pytest
from commands import fails, save, succeeds

from nonmax.tables._atomic import new_folder

SAMPLE = files("nonmax") / "sample" / "candidates.csv"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX devices and limits")


def python(code, *arguments, **options):
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], text=True, **(options or {"capture_output": True})
    )


MAIN = "from nonmax.cli import main; main()"


def test_help_imports_nothing_heavy():
    report = (
        "import atexit, sys; atexit.register(lambda: print({'numba', 'polars', 'PIL'} & set(sys.modules)))"
    )
    printed = python(f"{report}; {MAIN}", "--help").stdout
    assert "explain" in printed and printed.endswith("set()\n")


@pytest.mark.parametrize(("module", "extra"), [("typer", "cli"), ("polars", "tables")])
def test_a_missing_extra_is_one_line(module, extra):
    done = python(f"import sys; sys.modules[{module!r}] = None; {MAIN}", "run", SAMPLE)
    assert (done.returncode, done.stderr) == (
        1,
        f'nonmax: {module} is not installed: in a clone of nonmax, run pip install ".[{extra}]"\n',
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "absent.csv: No such file"),
        ([__file__], "--format"),
        ([SAMPLE, "--iou", 50], "--iou "),
        ([SAMPLE, "--method", "best"], "--method best is none of"),
        ([SAMPLE, "--sigma", 1], "--sigma goes with --method soft"),
        ([SAMPLE, "--method", "fuse", "--weights", "a"], "--weights takes numbers"),
        ([SAMPLE, "--workers", 2], "for a folder of Parquet files"),
        ([SAMPLE, "-o", "absent/out.csv"], "there is no folder absent"),
    ],
)
def test_mistakes_are_named_as_options(arguments, message):
    assert message in fails("run", *arguments)


@pytest.fixture
def earlier(tmp_path):
    """An earlier output, which must still be there, alone, after the test."""
    (tmp_path / "out.csv").write_text("earlier")
    yield tmp_path / "out.csv"
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"out.csv": "earlier"}


@posix
def test_a_full_disk_leaves_the_earlier_output(earlier):
    succeeds("run", SAMPLE)  # the kernels are saved before the limit
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"
    done = python(f"{limit}; {MAIN}", "run", SAMPLE, "-o", earlier)
    assert done.returncode == 1 and done.stderr.splitlines()[1].startswith(
        f"nonmax: cannot write {earlier}: File too"
    )


def test_ctrl_c_leaves_the_earlier_output(earlier):
    interrupt = "import polars, signal; polars.LazyFrame.sink_csv = lambda *a, **k: signal.raise_signal(2)"
    done = python(f"{interrupt}; {MAIN}", "run", SAMPLE, "-o", earlier)
    assert done.returncode == 130 and "Traceback" not in done.stderr


def test_a_folder_is_replaced_whole_or_not_at_all(earlier):
    with pytest.raises(KeyboardInterrupt), new_folder(earlier.parent, lambda name: True) as folder:
        (folder / "out.csv").write_text("half")
        raise KeyboardInterrupt
    with (
        pytest.raises(ValueError, match=r"would delete out\.csv"),
        new_folder(earlier.parent, lambda name: False),
    ):
        pass


@posix
def test_the_output_may_be_the_input_a_link_or_a_pipe(tmp_path):
    expected = succeeds("run", SAMPLE).out
    file, link, pipe = tmp_path / "file.csv", tmp_path / "link.csv", tmp_path / "pipe"
    file.write_bytes(SAMPLE.read_bytes())
    file.chmod(0o600)
    link.symlink_to(file)
    succeeds("run", link, "-o", link)
    assert link.is_symlink() and file.read_text() == expected and file.stat().st_mode & 0o777 == 0o600
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        succeeds("run", SAMPLE, "-o", pipe)
        assert reader.read() == expected and pipe.is_fifo()


@posix
def test_a_closed_pipe_is_no_error_message():
    reader, writer = os.pipe()
    os.close(reader)
    done = python(MAIN, "run", SAMPLE, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert len(done.stderr.splitlines()) == 1  # the columns


@posix
def test_a_terminal_shows_progress(tmp_path):
    screen, terminal = os.openpty()
    python(
        MAIN, "run", SAMPLE, "-o", tmp_path / "out.csv", stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    assert b"suppressing 580 boxes" in os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)


def test_explain_agrees_with_run():
    options = "--iou", 0.4, "--score", 0.05, "--max-detections", 3
    lines = SAMPLE.read_text().splitlines()
    header, *rows = succeeds("explain", SAMPLE, *options).out.splitlines()
    assert header.split() == ["line", "image", "label", "score", "verdict"] and len(rows) == 580
    kept = [
        lines[int(row.split()[0]) - 1] for row in rows if row[header.index("verdict") :].startswith("kept")
    ]
    assert kept == succeeds("run", SAMPLE, *options).out.splitlines()[1:]


def test_explain_one_image_or_one_line(tmp_path):
    path = tmp_path / "in.csv"
    rows = [("x/a.jpg", 0, 0, 9, 9, 0.5), ("x/b.jpg", 0, 0, 10, 10, 0.8), ("x/b.jpg", 0, 0, 10, 8, 0.9)]
    pl.DataFrame(rows, ["image", "x1", "y1", "x2", "y2", "score"], orient="row").write_csv(path)
    assert [row.split()[0] for row in succeeds("explain", path, "--image", "b").out.splitlines()] == [
        "line",
        "3",
        "4",
    ]
    _, row = succeeds("explain", path, "--line", 3).out.splitlines()
    assert "removed by line 4" in row and "0.8" in row
    assert "no box in line 1" in fails("explain", path, "--line", 1)
    assert "no image 'c'" in fails("explain", path, "--image", "c")


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a.json", "a.parquet"])
def test_standard_input_and_gzip(name, here):
    frame = pl.DataFrame({"class": 0, "cx": 0.5, "cy": 0.5, "w": 0.2, "h": 0.2, "score": [0.9, 0.8]})
    writers = {"csv": frame.write_csv, "json": frame.write_json, "parquet": frame.write_parquet}
    writers.get(name[2:], lambda to: frame.write_csv(to, separator=" ", include_header=False))(name)
    succeeds("run", name, "-o", f"expected{name}")
    packed = gzip.compress(Path(name).read_bytes())
    Path(f"{name}.gz").write_bytes(packed)
    succeeds("run", f"{name}.gz", "-o", f"out{name}.gz")
    with patch.object(sys, "stdin", TextIOWrapper(BytesIO(packed))):
        assert "standard input: " in succeeds("run", "-", "-o", "piped").err
    expected = Path(f"expected{name}").read_bytes()
    assert gzip.decompress(Path(f"out{name}.gz").read_bytes()) == Path("piped").read_bytes() == expected
    Path(f"{name}.gz").write_bytes(packed[:-9])
    assert "damaged gzip" in fails("run", f"{name}.gz")


@posix
def test_an_open_file_is_written_through(tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    with (tmp_path / "log").open("a") as log:
        python(MAIN, "run", SAMPLE, "-o", "/dev/stdout", stdout=log)
    assert (tmp_path / "log").read_text() == "earlier\n" + succeeds("run", SAMPLE).out


@posix
def test_rewriting_keeps_the_owner_and_the_other_names(tmp_path):
    file, twin = tmp_path / "file.csv", tmp_path / "twin.csv"
    file.write_bytes(SAMPLE.read_bytes())
    owner = (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getgroups()[-1])
    os.chown(file, *owner)
    succeeds("run", file, "-o", file)
    assert (file.stat().st_uid, file.stat().st_gid) == owner
    os.link(file, twin)
    succeeds("run", file, "-o", file, "--score", 2)
    assert len(twin.read_text().splitlines()) == 1


@posix
def test_being_terminated_leaves_nothing_behind(earlier):
    terminate = "import polars, signal; polars.LazyFrame.sink_csv = lambda *a, **k: signal.raise_signal(15)"
    done = python(f"{terminate}; {MAIN}", "run", SAMPLE, "-o", earlier)
    assert done.returncode == 143 and "Traceback" not in done.stderr


@posix
def test_odd_names(here):
    expected, odd = succeeds("run", SAMPLE).out, os.fsdecode(b"caf\xe9")
    Path(f"{odd}.csv").write_bytes(SAMPLE.read_bytes())
    assert succeeds("run", f"{odd}.csv").out == expected
    save(f"labels/{odd}.txt", "0 .5 .5 .2 .2 .9\n" * 2)
    succeeds("run", "labels", "-o", "out")
    assert Path(f"out/{odd}.txt").read_text() == "0 .5 .5 .2 .2 .9\n"
    pl.read_csv(SAMPLE).write_parquet("a.parquet")
    Path("a.parquet").rename(f"labels/{odd}.parquet")
    assert "the name is not UTF-8" in fails("run", "labels", "-o", "out")
    for loop in ("loop.csv", "loop"):
        Path(loop).symlink_to(loop)
    for arguments in (["loop.csv"], [SAMPLE, "-o", "loop.csv"], ["out", "-o", "loop"]):
        assert "symbolic links" in fails("run", *arguments)
    for arguments in (["s3://bucket/a.csv"], [SAMPLE, "-o", "s3://bucket/a.csv"]):
        assert "s3://bucket/a.csv is an address" in fails("run", *arguments)
