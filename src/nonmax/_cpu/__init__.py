"""Numba kernels. They trust their arguments and know nothing of files, frames or messages."""
