"""The list of subcommands."""

from typing import Annotated

import typer

from nonmax import __version__
from nonmax.cli import _demo, _explain, _plot, _run, _tune

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"nonmax {__version__}")
        raise typer.Exit


@app.callback()
def _nonmax(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Exact, fast non-maximum suppression: one detection per object."""


app.command()(_demo.demo)
app.command()(_run.run)
app.command()(_explain.explain)
app.command()(_plot.plot)
app.command()(_tune.tune)
