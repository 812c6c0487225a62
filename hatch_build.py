"""With NONMAX_COMPILE=1, a wheel holds its kernels as machine code, and requires NumPy alone."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

COMPILE = os.environ.get("NONMAX_COMPILE") == "1"
AT_RUN_TIME = ["numpy>=1.24"]
TO_COMPILE_ON_FIRST_USE = ["numba>=0.60,<0.69", "platformdirs"]  # the backend uses Numba's insides
TO_COMPILE_NOW = ["numba==0.68.1", "numpy>=2", "setuptools"]  # built on NumPy 2, it runs on 1 too
COMPILER = "nonmax/_cpu/compiler"


class Dependencies(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["dependencies"] = AT_RUN_TIME if COMPILE else AT_RUN_TIME + TO_COMPILE_ON_FIRST_USE


class Kernels(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return TO_COMPILE_NOW if COMPILE else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not COMPILE:
            return
        if version == "editable":
            raise ValueError("an editable install compiles on first use: unset NONMAX_COMPILE")
        self.built = TemporaryDirectory()
        # Numba's settings, such as NUMBA_BOUNDSCHECK, must not leak into a release.
        settings = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        settings["NUMBA_CPU_NAME"] = "generic"  # nor the processor that builds it
        command = [sys.executable, "-B", "-m", "nonmax._cpu.compiler.backend.aot", self.built.name]
        subprocess.run(command, cwd=Path(self.root, "src"), env=settings, check=True)
        modules = {str(file): f"{COMPILER}/{file.name}" for file in Path(self.built.name).iterdir()}
        build_data["force_include"] |= modules
        build_data |= {"pure_python": False, "infer_tag": True}
