"""Suppression in data frames and prediction files. Needs the extra `tables`."""

from nonmax._core.extras import needs_extra

with needs_extra("tables"):
    from nonmax.tables._frames import suppress

__all__ = ["suppress"]
