"""A pre-training job as the user gave it. It pickles, so each rank can make its own plan from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cwsxlnet.configs.loading import PRESETS, Overrides, flatten, load_settings, overridden
from cwsxlnet.configs.settings import Settings
from cwsxlnet.configs.stages import PRETRAIN
from cwsxlnet.files.outputs import Inputs
from cwsxlnet.files.saved import Saved
from cwsxlnet.launcher.pace import Pace
from cwsxlnet.launcher.plan import Plan, make_plan
from cwsxlnet.launcher.ranks import World
from cwsxlnet.launcher.run_folder import begun_run, is_unfinished_job, pace_of
from cwsxlnet.launcher.sizing import fitted_settings
from cwsxlnet.launcher.sources import Sources

# The default recipe has no use for these, so whoever types one means `base`.
_OF_THE_PAPERS_SEQUENCES = {"data.reuse_len", "data.mem_len", "data.bi_data"}


@dataclass(frozen=True, kw_only=True)
class Request:
    data: Sequence[str]
    out: Path
    config: str | None = None
    overrides: Overrides = field(default_factory=dict)
    weights: Sequence[float] = ()
    init: Path | None = None
    ranks: int | None = None
    overwrite: bool = False

    def plan(self) -> Plan:
        """Changes nothing, on disk or in this process."""
        sources = Sources.open(self.data, self.weights)
        init = Saved.model(self.init) if self.init else None
        inputs = Inputs(
            data=[] if self.config in PRESETS else [self.config],
            saved=[*self.data, init and init.folder],
        )
        world, run = World.find(self.ranks), begun_run(self.out)
        if self.config or init:
            settings = load_settings(PRETRAIN, self.config, self.overrides, init.settings if init else None)
        elif run and (kept := self._kept_settings(run, sources)):
            settings = kept
        elif self.overrides.keys() & _OF_THE_PAPERS_SEQUENCES:
            settings = load_settings(PRETRAIN, "base", self.overrides)
        else:
            PRETRAIN.require_used(self.overrides)
            settings = fitted_settings(self.overrides, sources, world)

        learns_words = not init and settings.model.word_dimensions > 0
        pace = Pace.estimated(settings, sources.sets[0].vocab_size, world, learns_words)
        if run and not self._replaces(run, settings, sources, init):
            pace = pace_of(run) or pace  # its hours must come to the same steps again
        return make_plan(settings, sources, init, inputs, self.out, world, pace)

    def _replaces(self, run: Saved, settings: Settings, sources: Sources, init: Saved | None) -> bool:
        return self.overwrite and not is_unfinished_job(run, settings, sources, init)

    def _kept_settings(self, run: Saved, sources: Sources) -> Settings | None:
        """What was chosen for a run holds until it is overwritten, whatever machines carry it on."""
        PRETRAIN.require_used(self.overrides)
        before = run.settings
        # Hours that were typed came with a limit on the epochs, which stays.
        keeps_epochs = "train.hours" in self.overrides and "train.steps" not in self.overrides
        typed = {"train.epochs": before.train.epochs} if keeps_epochs else {}
        settings = overridden(flatten(before), typed | dict(self.overrides), PRETRAIN)
        return None if self._replaces(run, settings, sources, None) else settings
