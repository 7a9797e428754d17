"""The `cwsxlnet` command. Each subcommand imports what it needs when it runs, so that `--help` is instant."""

import io
import logging
import os
import sys
import time

import typer

from cwsxlnet.cli import classifiers, models, vectors
from cwsxlnet.runtime.errors import LostRank, UserError
from cwsxlnet.runtime.stopping import Stopped

STOPPED = 75  # EX_TEMPFAIL: the same command carries on

app = typer.Typer(
    help="Pre-train a Chinese XLNet that knows word boundaries, and make it a sentiment classifier.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in models, classifiers, vectors:
    app.add_typer(commands.app)


@app.callback()
def _start_logging() -> None:
    from cwsxlnet.runtime.progress import ConsoleHandler

    log = logging.getLogger("cwsxlnet")
    log.handlers, log.propagate = [ConsoleHandler()], False
    log.setLevel(logging.INFO if _leads() else logging.ERROR)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a scheduler's locale often can't spell Chinese
    try:
        app(arguments, prog_name="cwsxlnet", obj=arguments or sys.argv[1:])
    except Stopped as stop:
        logging.getLogger("cwsxlnet").info("%s Run the same command to carry on.", stop)
        sys.exit(STOPPED)
    except (UserError, OSError) as error:
        if not (_leads() or isinstance(error, LostRank)):
            time.sleep(5)  # if the leader has the same to say, the launcher ends us first
        sys.exit(f"Error: {error}")


def _leads() -> bool:
    return os.environ.get("LOCAL_RANK", "0") == "0"
