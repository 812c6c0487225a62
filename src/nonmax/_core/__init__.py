"""What the public functions share: validation, errors, arrays in and out, and the scheduling of kernels."""
