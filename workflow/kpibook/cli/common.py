"""What the commands share."""

from collections.abc import Callable
from typing import Annotated

import typer

from kpibook.config.settings import Settings, load_settings
from kpibook.errors import UserError, plain_errors

Date = Annotated[
    str | None, typer.Option(metavar="YYYY-MM-DD", help="The report's date. Default: today in UTC.")
]
Start = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="The window's first day.")]
End = Annotated[
    str | None, typer.Option(metavar="YYYY-MM-DD", help="The window's last day, included.")
]
AllowIncomplete = Annotated[
    bool, typer.Option("--allow-incomplete", help="Accept unobserved cells, marked so.")
]
PASS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}


def new_app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


def as_script(command: Callable[..., None]) -> Callable[[], None]:
    """Make one function a console script of its own."""

    def script() -> None:
        app = new_app()
        app.command()(command)
        with plain_errors():
            app()

    return script


def working_settings() -> Settings:
    from kpibook.stages.stage import CONFIG

    if not CONFIG.is_dir():
        raise UserError("This folder has no config/. Run `kpibook init` to start one here.")
    return load_settings()
