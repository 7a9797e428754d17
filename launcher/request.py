"""A pre-training job as the user gave it. It pickles, so each rank can make its own plan from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cwsxlnet.configs.loading import PRESETS, Overrides, load_settings
from cwsxlnet.configs.stages import PRETRAIN
from cwsxlnet.files.outputs import Inputs
from cwsxlnet.files.saved import Saved
from cwsxlnet.launcher.plan import Plan, make_plan
from cwsxlnet.launcher.ranks import World
from cwsxlnet.launcher.sources import Sources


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
        settings = load_settings(PRETRAIN, self.config, self.overrides, init.settings if init else None)
        inputs = Inputs(
            data=[] if self.config in PRESETS else [self.config],
            saved=[*self.data, init and init.folder],
        )
        return make_plan(settings, sources, init, inputs, self.out, World.find(self.ranks))
