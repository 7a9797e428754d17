# The default recipe (docs/method.md), at a size for some minutes on a laptop.
data:
  plain: true
  seq_len: 64
  mem_len: 0
  bi_data: false
  mask_alpha: 4
  num_predict: 16
  perm_size: 64
model:
  n_layer: 3
  d_model: 192
  n_head: 3
  d_inner: 768
  pre_norm: true
  word_dimensions: 128
  dropout: 0
  attention_dropout: 0
train:
  steps: 4000
  batch_size: 64
  optimizer: muon
  learning_rate: 4.0e-3
  adam_beta2: 0.98
  unigram_bias: true
  eval_every: 500
finetune:
  head: mean
  epochs: 3
  min_steps: 120
  batch_size: 16
  window: 128
  word_dropout: 0.2
  learning_rate: 3.0e-4
  head_learning_rate: 1.0e-2
