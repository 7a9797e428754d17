"""The subcommands, and the options and output that they share."""

import json
from typing import Annotated, Any

from typer import Argument, Option

Config = Annotated[str | None, Option(metavar="PRESET|FILE", help="base, paper, tiny, or a YAML file.")]
Overrides = Annotated[list[str] | None, Argument(metavar="[SECTION.KEY=VALUE]...", help="Settings to override.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a finished output.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Encoding = Annotated[str | None, Option(help="For text that is not UTF-8, GB18030 or UTF-16.")]
TextColumn = Annotated[str | None, Option(help="Its name or number, where that is unclear.")]
LabelColumn = Annotated[str | None, Option(help="Its name or number, where that is unclear.")]
Positive = Annotated[str | None, Option(help="The class that precision, recall and F1 are about.")]
Inputs = Annotated[list[str], Argument(help="Files, folders or globs; then any SECTION.KEY=VALUE.")]
Exclude = Annotated[list[str] | None, Option(help="Keep this file's texts out. May be repeated.")]
Workers = Annotated[int | None, Option(min=1, help="Default: one for each core.")]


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
