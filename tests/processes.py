"""Running code in a new Python process."""

import os
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parent


def start(code, **settings):
    environment = {name: str(value) for name, value in {**os.environ, **settings}.items() if value}
    command = [sys.executable, "-c", code]
    return subprocess.Popen(command, env=environment, cwd=TESTS, stdout=subprocess.PIPE, text=True)


def finish(process):
    try:
        output, _ = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0
    return output.strip()


def run(code, **settings):
    return finish(start(code, **settings))
