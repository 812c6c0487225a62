"""The list of subcommands."""

import inspect
from importlib import import_module
from typing import Any

import typer

from nonmax import __version__
from nonmax.cli._options import Demo, Explain, Plot, Run, Tune

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"nonmax {__version__}")
        raise typer.Exit


@app.callback()
def _nonmax(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version."),
) -> None:
    """Exact, fast non-maximum suppression: one detection per object."""


def _add(options: type) -> None:
    """Show Typer the fields of a dataclass as the parameters of the subcommand that has its name."""
    name = options.__name__.lower()

    @app.command(name, help=options.__doc__)
    def command(**given: Any) -> None:
        getattr(import_module(f"nonmax.cli._{name}"), name)(options(**given))

    # The help lists a subcommand's own options before those that it shares, and keyword-only ones last.
    order = ["inputs", *(field for kind in options.__mro__ for field in inspect.get_annotations(kind))]
    fields = inspect.signature(options).parameters.values()
    parameters = sorted(fields, key=lambda each: (each.kind, order.index(each.name)))
    vars(command)["__signature__"] = inspect.Signature(parameters)


for subcommand in Demo, Run, Explain, Plot, Tune:
    _add(subcommand)
