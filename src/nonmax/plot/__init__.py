"""Pictures of boxes and of what NMS does to them. Needs the extra `plot`."""

from nonmax._core.extras import needs_extra

with needs_extra("plot"):
    from nonmax.plot._animation import Animation, animate
    from nonmax.plot._pictures import before_after, draw, side_by_side

__all__ = ["Animation", "animate", "before_after", "draw", "side_by_side"]
