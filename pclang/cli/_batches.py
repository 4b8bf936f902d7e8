"""What the commands that run a circuit over rows have in common."""

import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pclang.circuit.arrays import Floats
from pclang.cli._loading import loading_options
from pclang.cli._options import (
    gathered,
    missing_option,
    named,
    refuse_to_replace,
    same_file,
    scheduler_option,
    table_options,
    unknown_option,
)
from pclang.cli._progress import progress
from pclang.errors import DataError, PclangError
from pclang.files import StrPath
from pclang.tables import ReadOptions, positions

if TYPE_CHECKING:
    from pclang import Model
    from pclang.tables.parquet import ParquetMember
    from pclang.tables.streaming import FileBatch
    from pclang.tables.table import Table

Job = Callable[["Model"], Iterable["Table"]]


@dataclass(frozen=True)
class BatchRun:
    """One run of such a command, with the values of `batch_options`."""

    output: Path | None
    missing: tuple[str, ...]
    unknown: Any
    threads: int | None
    scheduler: str | None
    reading: ReadOptions

    def load_model(self, file: Path, device: str = "cpu") -> "Model":
        refuse_to_replace(self.output, circuit=file)
        from pclang.api.cached_models import compile_cached

        return compile_cached(file, loading_options(), self.threads, device)

    def run_jobs(self, model: "Model", jobs: Iterable[Job]) -> Iterator["Table"]:
        """The tables of each job in turn, made here or by the scheduler's workers."""
        if self.scheduler is None:
            return chain.from_iterable(job(model) for job in jobs)
        return _remote(model, jobs, self.scheduler)

    def answer_file(
        self,
        answer: Callable[["Model", "FileBatch", int], "Table"],
        model: "Model",
        data: str,
        *,
        keep: bool = True,
        results_per_row: int = 0,
    ) -> Iterator["Table"]:
        """`answer` of each batch of `data`, and the number of its first row. It may be sent to a worker."""
        from pclang.tables.streaming import stream_rows
        from pclang.tables.writing import is_edited

        variables = model.circuit.variables
        stream = partial(
            stream_rows,
            absent=positions(named(self.missing, variables, "--missing"), variables, "--missing"),
            options=self.reading,
            keep=keep,
            is_edited=partial(is_edited, self.output, same_file(data, self.output)),
            results_per_row=results_per_row,
        )

        def job(path: StrPath, first_row: int, model: "Model") -> Iterator["Table"]:
            for rows in stream(path, model.circuit.variables):
                yield answer(model, rows, first_row)
                first_row += len(rows.cells)

        files = files_for_workers(data, self.output, self.scheduler)
        jobs = [partial(job, file, file.first_row) for file in files]
        return self.run_jobs(model, jobs or [partial(job, data, 0)])

    def fill_file(
        self, fill: Callable[["Model", "FileBatch", int], Floats], model: "Model", data: str
    ) -> None:
        """Write the table `data` again, with the cells that `fill` gives where it has none."""
        from pclang.tables.writing import is_typed

        in_place = same_file(data, self.output)
        as_text = not is_typed(self.output, in_place=in_place)

        def answer(model: "Model", rows: "FileBatch", first_row: int) -> "Table":
            return rows.completed(fill(model, rows, first_row), as_text=as_text)

        write(self.answer_file(answer, model, data), self.output, in_place=in_place)


batch_options = gathered(
    "run",
    BatchRun,
    click.option(
        "-o",
        "--output",
        type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
        callback=lambda context, parameter, path: None if path == Path("-") else path,
        help="Write to this CSV, TSV, Parquet or JSON Lines file in place of standard output.",
    ),
    missing_option,
    unknown_option("error", "missing", "impossible"),
    click.option(
        "--threads", type=click.IntRange(min=1), metavar="N", help="Use at most N threads for the circuit."
    ),
    scheduler_option,
    table_options,
)


def counted(
    tables: Iterable["Table"], *, to_stdout: bool, total: int | None = None
) -> Generator["Table", None, None]:
    """Show progress through `tables`, unless they are themselves going to the terminal."""
    with progress(
        "rows", total, hidden=to_stdout and sys.stdout is not None and sys.stdout.isatty()
    ) as advance:
        for table in tables:
            yield table
            advance(table.height)


def write(
    tables: Iterable["Table"], output: Path | None, *, in_place: bool = False, total: int | None = None
) -> None:
    from pclang.tables.writing import write_tables

    with closing(counted(tables, to_stdout=output is None, total=total)) as shown:
        write_tables(shown, output, in_place=in_place)


def _remote(model: "Model", jobs: Iterable[Job], scheduler: str) -> Iterator["Table"]:
    with dask_client(scheduler) as client:
        from pclang.distributed import in_order

        yield from in_order(client, model, jobs)


def dask_client(scheduler: str) -> AbstractContextManager[Any]:
    try:
        from pclang.distributed import connected
    except ModuleNotFoundError as error:
        raise PclangError(f"--scheduler: {error}") from None
    return connected(scheduler)


def files_for_workers(data: str, output: Path | None, scheduler: str | None) -> "list[ParquetMember]":
    """A file for each job, or none where this process reads `data`. None of them may be the output."""
    from pclang.tables import parquet

    may_be_overwritten = output is not None and output.is_file() and parquet.is_file_set(data)
    members = parquet.members_of(data) if scheduler or may_be_overwritten else []
    if may_be_overwritten and any(same_file(member.path, output) for member in members):
        raise DataError(f"the output {output} is itself one of the files of {data}")
    # A worker has a working folder of its own.
    return [replace(member, path=member.path.absolute()) for member in members] if scheduler else []
