"""Registers the operators that stand for the functions under `torch.compile`, `torch.export` and tracing.

The public functions use them by themselves. Import this module before loading a saved program that has them.
"""

import nonmax._torch.nms
import nonmax.compat.torchvision
import nonmax.heads._torch  # noqa: F401
