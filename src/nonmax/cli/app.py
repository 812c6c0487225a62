"""The list of subcommands."""

from typing import Annotated

import typer

from nonmax.cli import demo, explain, plot, run, tune

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"nonmax {version('nonmax')}")
        raise typer.Exit


@app.callback()
def _nonmax(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Exact, fast non-maximum suppression: one detection per object."""


app.command()(demo.demo)
app.command()(run.run)
app.command()(explain.explain)
app.command()(plot.plot)
app.command()(tune.tune)
