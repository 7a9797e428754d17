"""Texts with labels or without: from tables, lists of lines, and folders with a file or folder for each class."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from cwsxlnet.files.readers import STANDARD_INPUT, ReadOptions, Source, Unreadable, source_name
from cwsxlnet.files.readers.classes import classes_of_files, joined_labels, labels_in
from cwsxlnet.files.readers.columns import LABEL_NAMES, column, name_key
from cwsxlnet.files.readers.corpus import documents_in
from cwsxlnet.files.readers.forms import DELIMITED_SUFFIXES, Announcer, Form, Format, resolve
from cwsxlnet.files.readers.frames import shown
from cwsxlnet.files.readers.layouts import NO_DELIMITER
from cwsxlnet.files.readers.lines import NotText, find_files, format_suffix, undecodable
from cwsxlnet.files.readers.markup import Document
from cwsxlnet.files.readers.polarity import polarity
from cwsxlnet.files.readers.roles import Roles, choose_roles, label_candidates
from cwsxlnet.files.readers.sources import File, Input, inputs_of
from cwsxlnet.files.readers.tables import Table, open_table
from cwsxlnet.files.readers.texts import text_rows
from cwsxlnet.files.storage import locate
from cwsxlnet.runtime.errors import UserError, require

log = logging.getLogger(__name__)


_BAD_ROWS_NAMED = 20


class Example(NamedTuple):
    text: str
    label: str
    source: str  # file and line, for messages


class Entry(NamedTuple):
    text: str
    others: list[tuple[str, Any]]  # the row's other columns
    line: int
    file: str = ""
    sheet: str | None = None  # in a workbook, where `line` is the sheet's own row number
    columns: Sequence[int] = ()  # where each of `others` stands in the table, from 0


class Labelled(NamedTuple):
    examples: list[Example]
    columns: dict[str, Any] | None  # for `ReadOptions.remembered`


def read_labelled(sources: Sequence[Source], options: ReadOptions) -> Labelled:
    """Later tables are read by the first one's columns, where they have them."""
    reader, examples, columns = Reader(options), list[Example](), None
    for source in sources:
        folder = _as_folder(source)
        if folder:
            examples += reader.class_folder(folder)
            continue
        for input in inputs_of(source):
            table = open_table(resolve(input, reader.options, is_table=True), reader.options)
            roles = choose_roles(table, reader.options, labelled=True)
            examples += reader.examples(table, roles)
            columns = columns or roles.to_remember(table)
            reader.options = replace(options, remembered=options.remembered or columns)
    reader.finish()
    require(examples, f"No row of {', '.join(map(source_name, sources))} can be used.")
    joined = joined_labels({example.label for example in examples})
    for example in examples:
        if example.label in joined:
            raise _several_labels(example.source, example.label)
    return Labelled(examples, columns)


def read_examples(source: Source, options: ReadOptions) -> list[Example]:
    return read_labelled([source], options).examples


def read_entries(source: Source, options: ReadOptions) -> Iterator[Entry]:
    """One for each row or line, empty ones too. From a pipe, each comes as soon as it is written."""
    reader = Reader(options)
    is_table = bool(options.text_columns) or options.delimiter not in (None, NO_DELIMITER)
    for input in inputs_of(source, live=True):
        if form := reader.resolved(input, options, is_table):
            yield from reader.entries(form)
    reader.finish()


class Reader:
    """Reads the inputs of one option. It says how, and what it leaves out."""

    def __init__(self, options: ReadOptions) -> None:
        self.options, self.announcer, self.skipped = options, Announcer(), 0

    def resolved(self, input: Input, options: ReadOptions, is_table: bool = False) -> Form | None:
        try:
            return resolve(input, options, is_table)
        except NotText as error:
            self.bad_row(str(error))
            return None

    def entries(self, form: Form, own_class: str | None = None) -> Iterator[Entry]:
        """`own_class` is that which the file's name gives it."""
        labelling = "" if own_class is None else "; label: the name of its file or folder"
        if not form.is_table:
            self.announcer.say(form.name, describe_lines(form) + labelling)
            yield from self.readable(form, entries_without_columns(form))
            return
        table = open_table(form, self.options)
        roles = choose_roles(table, self.options)
        if own_class is not None:
            _refuse_own_labels(table, roles, own_class)
        self.announcer.say(form.name, roles.describe(table) + labelling)
        for line, text, cells in self.readable(form, text_rows(table, roles)):
            others = list(zip(table.names, map(shown, cells), strict=True))
            columns = list(range(len(others)))
            if len(roles.text) == 1:  # texts that were joined couldn't be told apart again, so they stay
                del others[roles.text[0]], columns[roles.text[0]]
            yield Entry(text, others, line, form.name, table.sheet, columns)

    def examples(self, table: Table, roles: Roles) -> Iterator[Example]:
        assert roles.label is not None
        form, label = table.form, roles.label
        self.announcer.say(form.name, roles.describe(table))
        rows = list(self.readable(form, text_rows(table, roles)))
        labels = [labels_in(row.cells[label]) for row in rows]
        require(
            any(labels) or len(rows) < 2,
            f"{form.name} has no labels: every value of its column {table.names[label]} stands for a missing one.",
        )
        for row, found in zip(rows, labels, strict=True):
            if len(found) > 1:
                raise _several_labels(form.place(row.line), str(row.cells[label]))
            if found:
                yield Example(row.text, found[0], form.place(row.line))
            else:
                self.bad_row(f"{form.place(row.line)}: the label is missing.")

    def class_folder(self, folder: Path) -> Iterator[Example]:
        options = self.options
        require(not options.label_column, f"--label-column needs a table, but {folder} is read as a folder of classes.")
        for path, label in classes_of_files(folder, find_files([str(folder)])).items():
            is_one_text = len(path.parts) > len(folder.parts) + 1
            is_named_table = format_suffix(path) in DELIMITED_SUFFIXES
            how = replace(options, delimiter=NO_DELIMITER) if is_one_text and not is_named_table else options
            form = self.resolved(File(str(path), path), how)
            if form and is_one_text and form.format is Format.PLAIN:
                self.announcer.say(form.name, f"{form}; a text a file; label: its folder's name")
                text = "".join(form.lines)
                yield from self.readable(form, [undecodable(path, 1, text) or Example(text, label, form.name)])
            elif form:
                yield from (Example(entry.text, label, form.place(entry.line)) for entry in self.entries(form, label))

    def readable[T](self, form: Form, rows: Iterable[T | Unreadable]) -> Iterator[T]:
        for row in rows:
            if isinstance(row, Unreadable):
                self.bad_row(f"{form.place(row.line)}: {row.reason}.")
            else:
                yield row

    def bad_row(self, problem: str) -> None:
        require(self.options.skip_bad_rows, f"{problem} Mend it, or leave it out with --skip-bad-rows.")
        self.skipped += 1
        if self.skipped <= _BAD_ROWS_NAMED:
            log.warning("Leaving out %s", problem)

    def finish(self) -> None:
        if self.skipped > _BAD_ROWS_NAMED:
            log.warning("Left out %d bad rows in all.", self.skipped)


def _as_folder(source: Source) -> Path | None:
    if not isinstance(source, str | PathLike) or source == STANDARD_INPUT:
        return None
    path = locate(source_name(source))
    return path if path.is_dir() else None


def describe_lines(form: Form) -> str:
    return f"{form}; a text a line" if form.format is Format.PLAIN else str(form)


def entries_without_columns(form: Form) -> Iterator[Entry | Unreadable]:
    if form.format is Format.PLAIN:
        for number, line in enumerate(form.lines, 1):
            yield undecodable(form.name, number, line) or Entry(line.rstrip("\r\n"), [], number, form.name)
        return
    for number, record in enumerate(documents_in(form), 1):
        if isinstance(record, Document):
            yield Entry(record.plain().strip(), [], number, form.name)
        elif isinstance(record, Unreadable):
            yield record


def _refuse_own_labels(table: Table, roles: Roles, own_class: str) -> None:
    """A column that only repeats what the name pos.txt says is no contradiction."""
    named = [index for index, name in enumerate(table.names) if name_key(name) in LABEL_NAMES]
    if polarity(own_class):
        own = [index for index in named if len(set(column(table.sample, index))) > 1]
    else:
        own = named if table.has_header else label_candidates(table, roles.text)
    require(
        not own,
        f"{table.name} has labels of its own, but a folder is read as a file or folder for each class. "
        "Name the file itself, or several with a glob.",
    )


def _several_labels(place: str, labels: str) -> UserError:
    return UserError(
        f"{place}: {labels[:80]!r} is a list of labels, but a classifier gives each text one. "
        "Keep one label a row, or name another column with --label-column."
    )
