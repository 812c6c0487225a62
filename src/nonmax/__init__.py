"""Exact, fast non-maximum suppression."""
