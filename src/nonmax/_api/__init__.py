"""The public functions, a file each: they read their arguments and call the kernels."""
