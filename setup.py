"""Refuses to build from a clone whose symlinks became plain files, which would give an empty wheel."""

from pathlib import Path

from setuptools import setup

if not (Path(__file__).parent / "cwsxlnet" / "model").is_dir():
    raise SystemExit(
        "cwsxlnet/ must hold symlinks to the source folders. Clone with `git clone -c core.symlinks=true`."
    )

setup()
