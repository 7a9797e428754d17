"""`--exclude`: keeps the texts that a model will be scored on out of its training.

A text that is missed leaks, while one too many costs nothing. So a file gives up every text that it could be read
as holding, by the job's options where they fit it, and without them.
"""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from cwsxlnet.files.readers import ReadOptions, Source, Unreadable, source_name
from cwsxlnet.files.readers.columns import count_known_names
from cwsxlnet.files.readers.forms import Form, Format, resolve
from cwsxlnet.files.readers.labelled import Entry, Reader, describe_lines, entries_without_columns
from cwsxlnet.files.readers.lines import NotText
from cwsxlnet.files.readers.roles import Roles, choose_roles, label_candidates, text_candidates
from cwsxlnet.files.readers.sources import Input, inputs_of
from cwsxlnet.files.readers.tables import Table, open_table
from cwsxlnet.files.readers.texts import TextRow, text_in, text_rows
from cwsxlnet.preprocess.cleaning import clean
from cwsxlnet.preprocess.matching import loose_key
from cwsxlnet.runtime.errors import UserError, require

log = logging.getLogger(__name__)

# A line of a longer document matches only from this length: 好 alone proves nothing.
_SHORTEST_LINE = 10
_LONGEST_FILE_OF_ONE_TEXT = 100_000


@dataclass
class _Reading:
    description: str
    texts: list[str] = field(default_factory=list)
    variants: list[str] = field(default_factory=list)  # what else might be taken for the texts
    bad_rows: list[str] = field(default_factory=list)

    def add(self, form: Form, row: Entry | TextRow | Unreadable) -> None:
        if isinstance(row, Unreadable):
            self.bad_rows.append(f"{form.place(row.line)}: {row.reason}.")
        else:
            self.texts.append(row.text)


def excluded_keys(sources: Sequence[Source], options: ReadOptions, simplify: bool = False) -> set[str]:
    keys: set[str] = set()
    reader = Reader(options)
    for source in sources:
        texts: set[str] = set()
        variants: set[str] = set()
        for input in inputs_of(source):
            found, more = _texts(input, reader)
            texts.update(found)
            variants.update(more)
        found_keys = {loose_key(clean(text, simplify)) for text in texts} - {""}
        require(found_keys, f"--exclude finds no text in {source_name(source)}.")
        log.info("--exclude found %d different texts in %s.", len(found_keys), source_name(source))
        keys |= found_keys | {loose_key(clean(text, simplify)) for text in variants - texts}
    reader.finish()
    return keys - {""}


def is_excluded(text: str, keys: Collection[str]) -> bool:
    if not keys:
        return False
    lines = (line for line in text.split("\n") if _SHORTEST_LINE <= len(line) < len(text))
    return any(loose_key(part) in keys for part in (text, *lines))


def _texts(input: Input, reader: Reader) -> tuple[list[str], list[str]]:
    """Those of the reading with the fewest bad rows, and all others."""
    job = reader.options
    readings: list[_Reading] = []
    errors: list[UserError] = []
    for encoding in dict.fromkeys([None, job.encoding]):
        for delimiter in dict.fromkeys([job.delimiter, None]):
            try:
                readings.append(_read(input, replace(job, encoding=encoding, delimiter=delimiter)))
            except UserError as error:
                errors.append(error)
    if not readings:
        if not isinstance(errors[0], NotText):
            raise errors[0]
        reader.bad_row(str(errors[0]))
        return [], []
    best = min(readings, key=lambda reading: len(reading.bad_rows))
    reader.announcer.say(input.name, best.description)
    for problem in best.bad_rows:
        reader.bad_row(problem)
    return best.texts, [text for reading in readings for text in (*reading.texts, *reading.variants)]


def _read(input: Input, options: ReadOptions) -> _Reading:
    form = resolve(input, options)
    if form.is_table:
        return _read_table(open_table(form, options), options)
    reading = _Reading(describe_lines(form))
    for entry in entries_without_columns(form):
        reading.add(form, entry)
    if form.format is not Format.PLAIN:
        return reading

    # In a folder for each class, the whole file is one text.
    if sum(map(len, reading.texts)) <= _LONGEST_FILE_OF_ONE_TEXT:
        reading.variants.append("\n".join(reading.texts))
    reading.variants += [max(line.split("\t"), key=len) for line in reading.texts if "\t" in line]
    # Training knows that it has a table, and so needs less evidence of one.
    for way in (options, replace(options, delimiter=" ")):
        with suppress(UserError):
            table = open_table(resolve(input, way, is_table=True), way)
            if len(table.names) > 1 and (way.text_columns or label_candidates(table, ())):
                as_table = _read_table(table, way)
                reading.variants += as_table.texts + as_table.variants
    return reading


def _read_table(table: Table, options: ReadOptions) -> _Reading:
    candidates = text_candidates(table)
    chosen: list[tuple[int, ...]] = []
    errors: list[UserError] = []
    for way in (options, replace(options, text_columns=()), ReadOptions()):
        try:
            chosen.append(choose_roles(table, way).text)
        except UserError as error:
            errors.append(error)
    if not chosen and not candidates:
        raise errors[-1]
    # Numbers that were meant for another file's columns may point at labels here.
    chosen = [text for text in chosen if set(text) & set(candidates)] or chosen
    roles = Roles(chosen[0] if chosen else tuple(candidates), None, is_asked=True)
    others = {*chosen, tuple(candidates), *((index,) for index in candidates)} - {roles.text, ()}

    reading = _Reading(roles.describe(table))
    if table.has_header and not count_known_names(table.names, options):  # it may be a first row after all
        reading.variants += table.names
    for row in text_rows(table, roles):
        reading.add(table.form, row)
        if isinstance(row, TextRow):
            reading.variants += ("\n".join(text_in(row.cells[index]) or "" for index in text) for text in others)
    return reading
