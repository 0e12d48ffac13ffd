"""The `cagpu` command. Each subcommand parses, calls the library and prints."""

import inspect
import re
import sys
import warnings
from collections.abc import Callable, Sequence

import typer

from cagpu.cli import identify, info, reservoir, run, sweep, symmetry

app = typer.Typer(
    add_completion=False, rich_markup_mode=None, help="Cellular automata on NumPy, CuPy and JAX."
)
_COMMANDS: list[Callable[..., None]] = [
    run.run,
    identify.identify,
    reservoir.reservoir,
    symmetry.symmetry,
    sweep.sweep,
    info.info,
]
for command in _COMMANDS:
    app.command()(command)

# A keyword argument in a message. Text in quotes is the user's, and is matched to pass it over.
_ARGUMENT = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")"""
    r"|(?<= )(?P<name>\w+)=(?P<value>'[^']*'|[\w-]+(?:\.\d+)?)?"
    r"|`(?P<quoted>\w+)=?`"
    r"|(?<= )(?P<long>[a-z]+_[a-z]+)\b"
)
_INPUT = re.compile(r"inputs=\{'(\w+)': \.\.\.\}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Bad input ends with one line on standard error, and a status other than 0."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("default", category=UserWarning, module="cagpu")
            warnings.showwarning = lambda message, *_: _complain(str(message))
            return app(arguments, prog_name="cagpu", standalone_mode=False) or 0
    except OSError as error:
        _complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, TypeError, MemoryError) as error:
        _complain(_with_options(str(error), arguments[0]) or "out of memory")
    except Exception as error:
        # Usage errors, whose class is in click or in Typer's own copy of it.
        if not hasattr(error, "format_message"):
            raise
        _complain(error.format_message())
    return 2


def _with_options(message: str, command_name: str) -> str:
    """Turn the library's advice, such as `nodata=`, into the command's option: --nodata."""
    options = {
        name
        for command in _COMMANDS
        if command.__name__ == command_name
        for name in inspect.signature(command).parameters
    }

    def as_option(match: re.Match[str]) -> str:
        name, value = match["name"] or match["quoted"] or match["long"], match["value"]
        if name not in options:
            return match[0]
        option = name.replace("_", "-")
        if value in ("True", "False"):
            return f"--{option}" if value == "True" else f"--no-{option}"
        return f"--{option} {value}" if value else f"--{option}"

    message = _INPUT.sub(r"--input \1=...", message)
    return _ARGUMENT.sub(as_option, message)


def _complain(message: str) -> None:
    print("cagpu:", " ".join(message.split()), file=sys.stderr)
