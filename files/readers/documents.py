"""The documents of several corpus files, with an account of those that were left out."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cwsxlnet.files.readers import ReadOptions, Span, Unreadable
from cwsxlnet.files.readers.corpus import Document, Dropped, read_corpus
from cwsxlnet.runtime.errors import require

UNREADABLE = "unreadable.jsonl"
_SAVED_CHARACTERS = 10_000  # of an unreadable record


@dataclass
class Tally:
    kept: int = 0
    dropped: Counter[str] = field(default_factory=Counter)  # by reason
    first_unreadable: str = ""

    def report(self, max_unreadable: float, listed_in: Path | None = None) -> dict[str, Any]:
        """Stops the job if too many records are unreadable, or no document is left."""
        read, unreadable = self.kept + self.dropped.total(), self.dropped["unreadable"]
        listed = f"They are listed in {listed_in}. " if listed_in else ""
        require(
            unreadable <= max_unreadable * read,
            f"{unreadable:,} of {read:,} records are unreadable, more than preprocess.max_unreadable "
            f"({max_unreadable}) allows. {listed}The first is {self.first_unreadable}",
        )
        require(self.kept, f"Of {read:,} documents, none is left to train on (dropped: {dict(self.dropped)}).")
        return {"read": read, "kept": self.kept, "dropped": dict(sorted(self.dropped.items()))}


def read_documents(
    files: Iterable[Path], options: ReadOptions, layout: str, tally: Tally, aside: Path, span: Span | None = None
) -> Iterator[Document]:
    """Unreadable records, if there are any, are saved aside."""
    with ExitStack() as stack:
        saved = None
        for record in (record for path in files for record in read_corpus(path, options, layout, span)):
            if isinstance(record, Dropped):
                tally.dropped[record.reason] += 1
            elif isinstance(record, Unreadable):
                tally.dropped["unreadable"] += 1
                tally.first_unreadable = tally.first_unreadable or str(record.error())
                saved = saved or stack.enter_context(aside.open("wb"))
                fields = record._replace(content=record.content[:_SAVED_CHARACTERS])._asdict()
                saved.write(json.dumps(fields, ensure_ascii=False).encode(errors="backslashreplace") + b"\n")
            else:
                yield record
