"""The entry point. This is the only place where errors become exit codes."""

import importlib
import io
import os
import sys
import threading
from importlib.metadata import version

import click

from secure_vfl.cli.terminal import complain
from secure_vfl.crypto.bigint.backend import describe_backend
from secure_vfl.errors import SecureVflError, as_flag, spelled
from secure_vfl.registry import blame

COMMANDS = (
    *("demo", "train", "predict", "inspect", "split", "plan", "bench", "audit", "schemes"),
    *("init", "identity", "federate", "run", "serve", "promote", "horizontal"),
)
GRACE = 0.5  # seconds


class _Commands(click.Group):
    """Imports a command only when it is used, so that each starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"secure_vfl.cli.{cmd_name}").command
        return command


def _show_version(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        click.echo(f"secure-vfl {version('secure-vfl')}, arithmetic: {describe_backend()}")
        ctx.exit()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version",
    is_flag=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version and the arithmetic in use.",
)
def cli() -> None:
    """Train one regression model on columns that stay with their owners."""


def _of_the_system(error: Exception) -> str:
    """Such as a full disk. An error that names no file comes from a stream."""
    if not (isinstance(error, OSError) and error.strerror):
        return ""
    where = error.filename or "the output could not be written"
    return f"{where}: {error.strerror}; put that right, and run it again"


def run(arguments: list[str]) -> int:
    try:
        with spelled(as_flag):
            code = int(cli.main(arguments, "secure-vfl", standalone_mode=False) or 0)
        if sys.stdout:
            sys.stdout.flush()
        return code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        complain("error", f"{error.format_message().rstrip('.')} (see --help)")
        return error.exit_code
    except SecureVflError as error:
        complain("error", *str(error).rsplit("\n", error.choice_count))
    except MemoryError:
        complain("error", "out of memory; use a coreset, or fewer rows or columns")
    except click.Abort:
        complain("error", "interrupted")
        return 130
    except Exception as error:
        if not (failure := blame(error) or _of_the_system(error)):
            raise
        complain("error", failure)
    return 1


def main() -> None:
    # After a kill, loky's helper process frees what the workers held, and would warn that it did.
    sys.warnoptions.append("ignore:resource_tracker")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if code := run(sys.argv[1:]):
        # A thread may be deep in arithmetic that nobody needs now. Do not wait long for it.
        timer = threading.Timer(GRACE, os._exit, [code])
        timer.daemon = True
        timer.start()
        try:
            sys.stdout.flush()
        except (OSError, AttributeError):  # Python would try again as it exits, and say so.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(code)
