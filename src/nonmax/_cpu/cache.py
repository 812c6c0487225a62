"""Compiled kernels on disk.

Numba's own cache watches only the file that defines a kernel, so it goes stale when a callee changes,
and processes that start together race for its index. This one is stamped with every kernel source, and
keeps one atomically written file for each signature.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import compiler, config, serialize
from numba.core.caching import NullCache
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

KERNELS = Path(__file__).parent


def folders() -> list[Path]:
    """Where kernels are looked for. They are saved to the first that can be written."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "nonmax")]
    return [KERNELS / "__pycache__", Path(user_cache_dir("nonmax", appauthor=False))]


@cache
def stamp() -> bytes:
    """A digest of everything that an upgrade can change in a compiled kernel."""
    digest = hashlib.sha256(f"{numba.__version__} {np.__version__}".encode())
    for source in sorted(KERNELS.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.digest()


class KernelCache(NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = f"{function.__module__}.{function.__qualname__}"
        stamp()  # now, so that an upgrade under a running process cannot stamp old code as new

    def file_name(self, signature: Any, codegen: Any) -> str:
        build = (signature, codegen.magic_tuple(), sys.version, bool(config.BOUNDSCHECK), KERNELS)
        return f"{self.name}-{hashlib.sha256(repr(build).encode()).hexdigest()[:24]}.kernel"

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in folders():
            with suppress(OSError):
                saved = (folder / self.file_name(signature, context.codegen())).read_bytes()
                seal, payload = saved[:32], saved[32:]
                if seal == hashlib.sha256(stamp() + payload).digest():
                    # Loading needs only Numba's runtime; readying its whole compiler would take 0.3 s.
                    rtsys.initialize(context)
                    return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        payload = serialize.dumps(compiled._reduce())
        for folder in folders():
            target = folder / self.file_name(signature, compiled.codegen)
            draft = target.with_suffix(f".{os.urandom(8).hex()}")
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(hashlib.sha256(stamp() + payload).digest() + payload)
                draft.replace(target)
                return
