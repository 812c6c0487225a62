"""Every signature of every kernel, as the extension modules of a compiled wheel.

python -m nonmax._cpu.compiler.backend.aot FOLDER
"""

import os
import platform
import sys
from importlib import import_module
from multiprocessing import Process
from pkgutil import walk_packages

from numba.pycc import CC

from nonmax import _cpu
from nonmax._cpu.compiler import wheel
from nonmax._cpu.compiler.backend.entry import ENTRY, entry_point
from nonmax._cpu.compiler.kernels import declared, objects_for, symbol
from nonmax._cpu.compiler.types import signatures


def build(name: str, cpu: str, folder: str) -> None:
    for module in walk_packages(_cpu.__path__, f"{_cpu.__name__}."):
        import_module(module.name)
    compiler = CC(f"_{name}")
    compiler.target_cpu, compiler.output_dir = cpu, folder
    for function in declared:
        for signature in signatures(function).values():
            exported = symbol(function, signature)
            compiler.export(exported, ENTRY)(
                entry_point(function, signature, exported, objects_for(signature))
            )
    compiler.compile()


def main(folder: str) -> int:
    if sys.platform == "linux":
        os.environ["LDFLAGS"] = f"{os.environ.get('LDFLAGS', '')} -s"  # symbols would triple the size
    targets = wheel.X86_64 if platform.machine().lower() in ("x86_64", "amd64") else wheel.OTHERS
    builders = [Process(target=build, args=(name, cpu, folder)) for name, (cpu, _) in targets.items()]
    for builder in builders:
        builder.start()
    for builder in builders:
        builder.join()
    return any(builder.exitcode for builder in builders)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
