"""Settings for each stage, and the presets."""
