"""Small files in the forms that people hold, each with the records that must survive."""

import json
from pathlib import Path

import pytest
from commands import call, succeeds

DATA = Path(__file__).parents[1] / "data"
CASES = json.loads((DATA / "files.json").read_text())
SCORES = {"score", "conf", "confidence", "detection_score"}


def only(node, keep, seen):
    """A JSON value without the records whose numbers are not in `keep`."""
    if isinstance(node, dict):
        return {key: only(value, keep, seen) for key, value in node.items()}
    if not isinstance(node, list):
        return node
    left = []
    for item in node:
        if isinstance(item, dict) and (SCORES & item.keys() or "geometry" in item):
            left += [item] * (len(seen) in keep)
            seen.append(item)
        else:
            left.append(only(item, keep, seen))
    return left


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_case(case):
    path, answer = DATA / "files" / case["file"], case.get("or_ask_for")
    command = ["run", path, *case.get("options", [])]
    status, printed = call(command)
    if status:
        assert answer and answer[0] in status, status
        printed = succeeds(*command, *answer)
    if "json" in path.suffix:
        assert json.loads(printed.out) == only(json.loads(path.read_text()), case["keep"], [])
    else:
        lines, top = path.read_text().splitlines(), int(path.suffix == ".csv")
        assert printed.out.splitlines() == lines[:top] + [lines[top + row] for row in case["keep"]]
