"""A model that is named by its folder or by its id on the Hugging Face hub."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cwsxlnet.runtime.errors import UserError, headline

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 15


def could_be_hub_id(name: str) -> bool:
    """A mistyped path is not sent to the hub as a name."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)) and not Path(name).parent.is_dir()


def fetch(name: str, needed: Callable[[list[str]], list[str]], is_whole: Callable[[Path], bool]) -> Path:
    """The folder of a hub id. `needed` chooses among its files, and `is_whole` judges a cached copy."""
    import huggingface_hub as hub
    from huggingface_hub.errors import LocalEntryNotFoundError

    with suppress(LocalEntryNotFoundError):
        cached = Path(hub.hf_hub_download(name, "config.json", local_files_only=True)).parent
        if is_whole(cached):
            log.info("Using the copy of %s in %s.", name, cached)
            return cached

    log.info("Downloading %s from %s.", name, hub.constants.ENDPOINT)
    try:
        # `snapshot_download` would wait for this list for ever.
        listed = [file.rfilename for file in hub.HfApi().model_info(name, timeout=PATIENCE_SECONDS).siblings or []]
        for file in needed(listed):
            hub.hf_hub_download(name, file)
        return Path(hub.hf_hub_download(name, "config.json")).parent
    except Exception as error:  # the hub client raises its own, its HTTP library's and the system's
        reason = headline(error) or type(error).__name__
        raise UserError(
            f"{name} could not be downloaded from {hub.constants.ENDPOINT} ({reason}). "
            "Set HF_ENDPOINT to a mirror, or download it elsewhere, such as from ModelScope, and name its folder."
        ) from None
