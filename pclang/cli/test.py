"""`pclang test`"""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click

from pclang.cli._loading import valid_program
from pclang.cli._sources import Input, emit, find_inputs, report_failure, source_options
from pclang.diagnostics import plural, printable, render
from pclang.errors import CircuitError
from pclang.frontend.queries.answering import Queries
from pclang.lint import Configs

_PASSED, _FAILED, _UNDECIDED, _BROKEN = ".", "F", "?", "E"
_OUT_OF_REACH = ("not-tractable", "limit-exceeded")


class _Outcome(NamedTuple):
    mark: str
    report: str = ""


@click.command()
@source_options
def command(
    paths: Sequence[Path], config: Path | None, force_exclude: bool, stdin_filename: Path | None
) -> None:
    """Run the `assert`s in .pc files, and in those in folders.

    PATHS defaults to the current folder; `-` is standard input.
    """
    files = find_inputs(paths, Configs(config), stdin_filename, force_exclude=force_exclude)
    outcomes: list[_Outcome] = []
    has_failed = False
    for file in files:
        emit(f"{printable(str(file.path))} ")
        before = len(outcomes)
        try:
            for outcome in _run(file):
                emit(outcome.mark)
                outcomes.append(outcome)
        except OSError as error:
            emit("\n")
            report_failure(file, error)
            has_failed = True
        else:
            emit("\n" if len(outcomes) > before else "(no asserts)\n")
    emit("".join(f"\n{outcome.report}\n" for outcome in outcomes if outcome.report))
    marks = Counter(outcome.mark for outcome in outcomes)
    totals = [f"{marks[_PASSED]:,} passed", f"{marks[_FAILED]:,} failed"]
    totals += [f"{marks[_UNDECIDED]:,} undecided"] if marks[_UNDECIDED] else []
    totals += [f"{plural(marks[_BROKEN], 'file')} with errors"] if marks[_BROKEN] else []
    emit(f"\nTested {plural(len(files), 'file')}: {', '.join(totals)}.\n")
    sys.exit(2 if has_failed else int(marks[_PASSED] < len(outcomes)))


def _run(file: Input) -> Iterator[_Outcome]:
    try:
        program = valid_program(file.read(), file.path)
    except CircuitError as error:
        yield _Outcome(_BROKEN, str(error))
        return
    if program.asserts:
        queries = Queries(program.evaluator)
        for statement in program.asserts:
            faults = queries.run(statement)
            report = "\n\n".join(render(fault, program.source.text) for fault in faults)
            is_undecided = any(fault.rule in _OUT_OF_REACH for fault in faults)
            yield _Outcome(_UNDECIDED if is_undecided else _FAILED if faults else _PASSED, report)
