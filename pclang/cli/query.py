"""`pclang query`"""

from pathlib import Path

import click

from pclang import formats
from pclang.cli._loading import valid_program
from pclang.formats.source import ModelSource, is_pc_name
from pclang.frontend.queries.answering import Queries
from pclang.syntax.literals import spell_value

_ANYWHERE = ("--set", "--max-edges")


class _QueryCommand(click.Command):
    """Options stop at FILE, so that an expression may start with a minus sign. The model's need not."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        pairs = zip(args, ["", *args], strict=False)
        is_setting = [before in _ANYWHERE or word.partition("=")[0] in _ANYWHERE for word, before in pairs]
        order = sorted(range(len(args)), key=lambda position: not is_setting[position])
        return super().parse_args(ctx, [args[position] for position in order])


@click.command(cls=_QueryCommand, context_settings={"allow_interspersed_args": False})
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("expression")
def command(file: Path, expression: str) -> None:
    """Print one probability, mean or variance.

    EXPRESSION is such as 'P(Rain = true | Temp < 10)' or 'sqrt(Var(Temp))', and may use FILE's own names.
    """
    if is_pc_name(file):
        queries = Queries(valid_program(ModelSource.read(file).text, file).evaluator)
    else:
        queries = Queries.over(formats.load(file))
    click.echo(spell_value(queries.ask(expression)))
