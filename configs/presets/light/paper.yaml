# The features of Xu and Yang's Section 2.1. Their training has no adversary.
words:
  chinese_only: true
  keep_cues: false
  spell_rare: false
  min_characters: 5
finetune:
  adversarial: 0
