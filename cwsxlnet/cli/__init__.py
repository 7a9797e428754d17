"""The subcommands, and the options and output that they share."""

import json
from collections import Counter
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperGroup

from cwsxlnet.runtime.errors import UserError

Config = Annotated[str | None, Option(metavar="PRESET|FILE", help="tiny, small, base, paper, large, or a YAML file.")]
Overrides = Annotated[list[str] | None, Argument(metavar="[SECTION.KEY=VALUE]...", help="Settings to override.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a finished output.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Encoding = Annotated[str | None, Option(help="For text that is not UTF-8, GB18030, Big5 or UTF-16.")]
TextColumn = Annotated[
    list[str] | None, Option(help="Its name or number, where that is unclear. Repeat to join several.")
]
Delimiter = Annotated[
    str | None, Option(help="Between a table's cells, such as _!_ or tab. With none, a line is a text.")
]
SkipBadRows = Annotated[bool, Option("--skip-bad-rows", help="Leave out rows that can't be read, and name them.")]
LabelColumn = Annotated[str | None, Option(help="Its name or number, where that is unclear.")]
Positive = Annotated[str | None, Option(help="The class that precision, recall and F1 are about.")]
Inputs = Annotated[list[str], Argument(help="Files, folders or globs; then any SECTION.KEY=VALUE.")]
Exclude = Annotated[list[str] | None, Option(help="Keep this file's texts out. May be repeated.")]
Workers = Annotated[int | None, Option(min=1, help="Default: one for each core.")]


class StrictGroup(TyperGroup):
    """Refuses an option that is given twice but takes one value. The parser would drop the first unseen."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, words = super().resolve_command(ctx, args)
        if command and not isinstance(command, TyperGroup):
            inner = command.context_class(command, parent=ctx, info_name=name)
            _, _, given = command.make_parser(inner).parse_args(list(words))
            for option, times in Counter(given).items():
                if times > 1 and not option.multiple and not getattr(option, "is_flag", False):
                    raise UserError(f"{option.opts[0]} is given {times} times, but takes one value.")
        return name, command, words


def show(facts: dict[str, Any], as_json: bool = False, indent: str = "") -> None:
    if as_json:
        print(json.dumps(facts, ensure_ascii=False))
        return
    width = max(map(len, facts), default=0)
    for name, value in facts.items():
        if isinstance(value, dict):
            print(f"{indent}{name}" + "  none" * (not value))
            show(value, indent=indent + "  ")
        else:
            print(f"{indent}{name:<{width}}  {format(value, '.4g') if isinstance(value, float) else value}")
