"""All that depends on Numba or LLVM. A compiled wheel leaves it out."""
