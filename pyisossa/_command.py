"""The `pyisossa` command."""

import argparse
import math
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from pyisossa._errors import InputError, SolverError

SOLVER_FAILED, MISTAKE, FIT_REJECTED, INTERRUPTED, BROKEN_PIPE = 1, 2, 3, 130, 141
MAX_TIMES = 100_000

_EXIT_CODES = """\
exit codes: 0 done; 1 a simulation or fit failed; 2 a mistake in the files or arguments;
3 with --strict, the fit was rejected or did not converge; 130 interrupted"""
_ANY_FILE = "a problem file or model (.toml), a list of reactions (.csv, .xlsx, .txt), SBML, FluxML, or a saved .json"


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    from pyisossa import _subcommands

    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name must not fail on a console that lacks its letters
    try:
        satisfactory = getattr(_subcommands, options.command)(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains when it flushes at exit
        return BROKEN_PIPE
    except (InputError, OSError) as error:
        return _fail(str(error), MISTAKE)
    except SolverError as error:
        return _fail(str(error), SOLVER_FAILED)
    except MemoryError:
        return _fail("out of memory; ask for fewer species, times or replicates", SOLVER_FAILED)
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)
    return FIT_REJECTED if satisfactory is False and options.strict else 0


def _fail(message: str, code: int) -> int:
    print(f"pyisossa: {message}", file=sys.stderr)
    return code


def _times(text: str) -> list[float]:
    try:
        if ":" not in text:
            return [float(part) for part in text.split(",")]
        first, last, step = map(float, text.split(":"))
        steps = math.floor((last - first) / step + 1e-9)
        if step > 0 and 0 <= steps < MAX_TIMES:
            return [float(f"{first + number * step:.12g}") for number in range(steps + 1)]
    except (ValueError, ArithmeticError):
        pass
    raise argparse.ArgumentTypeError(f"write times as 0,1,5,inf or as FIRST:LAST:STEP, at most {MAX_TIMES:,} of them")


def _label(text: str) -> tuple[str, str, float]:
    species, _, part = text.partition(":")
    label, _, share = part.partition("=")
    try:
        if species and label:
            return species, label, float(share or 1)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("write a tracer as GLC:U-13C, or with its share as GLC:1,2-13C=0.5")


def _assignment(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise argparse.ArgumentTypeError("write a value as NAME=NUMBER") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pyisossa", description="Metabolic fluxes from isotope-labelling data.", epilog=_EXIT_CODES
    )
    parser.add_argument("--version", action="version", version=f"pyisossa {version('pyisossa')}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands")

    def command(
        name: str, summary: str, example: str, file: str | None, writes: bool = True
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name, help=summary, description=f"{summary.capitalize()}.", epilog=f"example: pyisossa {name} {example}"
        )
        if file:
            sub.add_argument("file", type=Path, help=file)
            sub.add_argument(
                "--configuration",
                metavar="NAME",
                action="append",
                help="of a FluxML file; repeat for parallel experiments",
            )
        if writes:
            usual = f"FILE-{name}, in the current folder" if file else "pyisossa-demo"
            sub.add_argument("-o", "--output", type=Path, metavar="FOLDER", help=f"for the results (default: {usual})")
        return sub

    command("check", "read a model or a study, and say what is wrong with it", "study.toml", _ANY_FILE, writes=False)

    simulate = command(
        "simulate",
        "simulate labelling, and write tables and a plot",
        "model.toml --tracer GLC:1-13C=0.5 --times 0:20:0.5",
        _ANY_FILE,
    ).add_argument
    simulate("--times", type=_times, help="0,1,5,inf or FIRST:LAST:STEP (default: those of the measurements)")
    simulate(
        "--tracer",
        type=_label,
        action="append",
        metavar="SPECIES:LABEL[=SHARE]",
        help="repeat for a mixture; the rest is unlabelled (default: the study's tracers)",
    )
    simulate("--purity", type=float, help="of each labelled atom of --tracer (default: 1)")
    simulate("--natural-abundance", action="store_true", help="give the other atoms of --tracer their natural isotopes")
    simulate("--set", type=_assignment, action="append", default=[], metavar="NAME=VALUE", help="change a parameter")
    simulate("--species", nargs="+", metavar="NAME", help="the pools whose labelling is wanted (default: all)")
    simulate("--method", choices=("auto", "emu", "dsa", "ssa"), help="the engine (default: auto)")
    simulate("--rtol", type=float, help="the error that emu and dsa aim for")
    simulate("--omega", type=float, help="SSA molecules for each unit of concentration")
    simulate("--replicates", type=int, help="SSA trajectories to average")
    simulate("--seed", type=int, help="makes the SSA repeatable")

    fit = command(
        "fit",
        "fit a study, and write its tables and report",
        "study.toml --starts 20 -o results",
        "a problem file (.toml), FluxML, or a saved .json; a saved fit is only reported again",
    ).add_argument
    fit("--starts", type=int, help="searches to run; all but the first begin at random (default: 1)")
    fit("--seed", type=int, help="of the random starts and samples (default: 0)")
    fit("--workers", type=int, help="threads (default: one for each processor)")
    fit("--checkpoint", type=Path, metavar="FILE", help="keeps finished starts, so that an interrupted fit can resume")
    fit(
        "--intervals",
        choices=("covariance", "profile", "bootstrap", "posterior", "one-at-a-time"),
        help="how to find intervals (default: covariance)",
    )
    fit("--strict", action="store_true", help="exit with 3 if the fit is rejected or has not converged")

    command("demo", "simulate and fit the example of the paper", "-o demo", None)
    return parser
