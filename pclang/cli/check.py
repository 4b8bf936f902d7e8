"""`pclang check`"""

import os
import sys
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import TextIO

import click

from pclang.cli._sources import Input, emit, find_inputs, report_failure, source_options
from pclang.diagnostics import Diagnostic, plural
from pclang.errors import CircuitError
from pclang.lint import Config, Configs, Fixed, check_text, fix_text
from pclang.lint.reports import FORMATS, Checked, full


@click.command()
@click.option("--output-format", type=click.Choice(list(FORMATS)), default="full", show_default=True)
@click.option("--strict", is_flag=True, help="Exit with 1 on warnings too.")
@click.option("--fix", is_flag=True, help="Apply the fixes that leave the distribution unchanged.")
@click.option("--unsafe-fixes", is_flag=True, help="Apply the other fixes too.")
@click.option("--select", multiple=True, metavar="RULE,…", help="Report only these warnings, or `all`.")
@click.option("--extend-select", multiple=True, metavar="RULE,…", help="Report these warnings too.")
@click.option("--ignore", multiple=True, metavar="RULE,…", help="Do not report these warnings.")
@click.option("--require", multiple=True, metavar="PROPERTY,…", help="`deterministic` or `structured`.")
@source_options
def command(
    paths: Sequence[Path],
    config: Path | None,
    force_exclude: bool,
    stdin_filename: Path | None,
    output_format: str,
    strict: bool,
    fix: bool,
    unsafe_fixes: bool,
    **settings: Sequence[str],
) -> None:
    """Check .pc files, and those in folders, for errors and likely mistakes.

    PATHS defaults to the current folder; `-` is standard input.
    """
    overrides = {
        key.replace("_", "-"): ",".join(values).replace(",", " ").split()
        for key, values in settings.items()
        if values
    }
    configs = Configs(config, overrides)
    files = find_inputs(paths, configs, stdin_filename, force_exclude=force_exclude)
    fix = fix or unsafe_fixes
    checked: list[Checked] = []
    applied, has_failed = 0, False
    for file in files:
        try:
            result = _check(file, configs.for_file(file.path), fix=fix, unsafe=unsafe_fixes)
        except OSError as error:
            report_failure(file, error)
            has_failed = True
            continue
        applied += result.applied
        checked.append(Checked(result.text if result.diagnostics else "", result.diagnostics))
    checked = _without_repeats(checked)
    diagnostics = [diagnostic for file in checked for diagnostic in file.diagnostics]
    # When standard input is fixed, standard output carries the text.
    to_stderr = fix and any(file.is_stdin for file in files)
    if output_format == "full" and _shows_color(sys.stderr if to_stderr else sys.stdout):
        report = full(checked, color=True)
    else:
        report = FORMATS[output_format](checked)
    if output_format in ("full", "concise"):
        report += _summary(len(checked), diagnostics, applied)
    emit(report, err=to_stderr)
    sys.exit(2 if has_failed else int(any(strict or found.severity == "error" for found in diagnostics)))


def _check(file: Input, config: Config, *, fix: bool, unsafe: bool) -> Fixed:
    try:
        text = file.read()
    except CircuitError as error:
        return Fixed(error.source or "", error.diagnostics, 0)
    if not fix:
        return Fixed(text, check_text(text, file.path, config), 0)
    fixed = fix_text(text, file.path, config, unsafe=unsafe)
    if fixed.applied or file.is_stdin:
        file.write(fixed.text)
    return fixed


def _without_repeats(checked: Sequence[Checked]) -> list[Checked]:
    """A mistake in an imported file is reported once, and under that file if it is checked too."""
    seen = {_identity(found) for file in checked for found in file.diagnostics if found.source is None}

    def is_new(found: Diagnostic) -> bool:
        known = len(seen)
        seen.add(_identity(found))
        return found.source is None or len(seen) > known

    return [Checked(file.text, list(filter(is_new, file.diagnostics))) for file in checked]


def _identity(found: Diagnostic) -> Hashable:
    return Path(found.path).resolve(), found.span, found.message


def _shows_color(stream: TextIO | None) -> bool:
    return (
        stream is not None
        and stream.isatty()
        and not os.environ.get("NO_COLOR")
        and os.environ.get("TERM", "dumb") != "dumb"
    )


def _summary(files: int, diagnostics: Sequence[Diagnostic], applied: int) -> str:
    errors = sum(diagnostic.severity == "error" for diagnostic in diagnostics)
    numbers = {"error": errors, "warning": len(diagnostics) - errors}
    found = " and ".join(plural(number, noun) for noun, number in numbers.items() if number)
    sentences = [f"Checked {plural(files, 'file')}: {found or 'no problems'}."]
    if applied:
        sentences.insert(0, f"Fixed {plural(applied, 'problem')}.")
    safeties = [diagnostic.fix.safe for diagnostic in diagnostics if diagnostic.fix]
    for safe, option in ((True, "--fix"), (False, "--unsafe-fixes")):
        if safe in safeties:
            sentences.append(f"{safeties.count(safe):,} fixable with {option}.")
    return " ".join(sentences) + "\n"
