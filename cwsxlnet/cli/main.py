"""The `cwsxlnet` command. Each subcommand imports the API when it runs, so that `--help` is instant."""

import io
import logging
import os
import signal
import sys
import time
from typing import Annotated, NoReturn

import typer

from cwsxlnet.cli import StrictGroup, classifiers, models, pretraining, vectors
from cwsxlnet.runtime.errors import LostRank, UserError
from cwsxlnet.runtime.stopping import STOP_SIGNALS, STOPPED_STATUS, Stopped

app = typer.Typer(
    cls=StrictGroup,
    help="Pre-train a Chinese XLNet that knows word boundaries, and make it a sentiment classifier.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in models, pretraining, classifiers, vectors:
    app.add_typer(commands.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("cwsxlnet", version("cwsxlnet"))
        raise typer.Exit


@app.callback()
def _start_logging(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    from cwsxlnet.runtime.progress import ConsoleHandler

    log = logging.getLogger("cwsxlnet")
    log.handlers, log.propagate = [ConsoleHandler()], False
    log.setLevel(logging.INFO if _leads() else logging.ERROR)


def main(arguments: list[str] | None = None) -> None:
    """Runs a command as the whole of a process."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a scheduler's locale often can't spell Chinese
    signal.signal(signal.SIGTERM, _leave_tidily)
    try:
        app(arguments, prog_name="cwsxlnet")
    except Stopped as stop:
        for number in STOP_SIGNALS:  # a launcher repeats its signal, which would spoil our exit status
            signal.signal(number, signal.SIG_IGN)
        logging.getLogger("cwsxlnet").info("%s Run the same command to carry on.", stop)
        sys.exit(STOPPED_STATUS)
    except ModuleNotFoundError as error:
        remedy = "`make gensim` in the clone builds it" if error.name == "gensim" else "A plain `pip install` brings it"
        sys.exit(f"Error: This needs {error.name}, which is not installed. {remedy}.")
    except (UserError, OSError) as error:
        if not (_leads() or isinstance(error, LostRank)):
            time.sleep(5)  # if the leader has the same to say, the launcher ends us first
        sys.exit(f"Error: {error}")


def _leave_tidily(number: int, _: object) -> NoReturn:
    """By default SIGTERM would skip every `finally`, and leave half-written files."""
    sys.exit(128 + number)


def _leads() -> bool:
    return os.environ.get("LOCAL_RANK", "0") == "0"
