"""All that depends on Numba or LLVM. A compiled wheel never imports it."""
