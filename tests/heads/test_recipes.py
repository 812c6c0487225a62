"""The recipes give each library's own results."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("library", ["ultralytics", "torchvision", "supervision"])
def test_recipe(library, tmp_path):
    offline = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(tmp_path)}
    command = [sys.executable, str(Path(__file__).with_name("recipes.py")), library]
    subprocess.run(command, env={**os.environ, **offline, "OMP_NUM_THREADS": "1"}, cwd=tmp_path, check=True)
