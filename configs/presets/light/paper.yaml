# The features of Xu and Yang's Section 2.1. The training is our own, and shorter than in `base`.
words:
  chinese_only: true
  keep_cues: false
  spell_rare: false
  min_characters: 5
finetune:
  epochs: 4
  word_dropout: 0.15
  vector_dropout: 0.2
