# The features of Xu and Yang's Section 2.1. Where they are silent, our defaults.
words:
  chinese_only: true
  keep_cues: false
  spell_rare: false
  min_characters: 5
