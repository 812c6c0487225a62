"""Tensors that are on a GPU or being traced. Imported only once a caller has torch."""
