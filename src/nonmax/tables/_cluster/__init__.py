"""Tables larger than memory, on Dask. Needs the extra `dask`.

The rows are shuffled into cells (`cells.py`). Each cell resolves every box that nothing outside it can affect
(`borders.py`), and passes the rest to the cell that encloses it (`graph.py`). So the result is exact, however
far a chain of suppression runs.
"""

from nonmax._core.extras import needs_extra

with needs_extra("dask"):
    import dask.dataframe  # noqa: F401
    import distributed  # noqa: F401
    import pyarrow  # noqa: F401
