# 12 layers of 768 with the recipe of `small`, for a cluster and some billions of tokens.
preset: small
data:
  seq_len: 256
  num_predict: 64
  perm_size: 256
model:
  n_layer: 12
  d_model: 768
  n_head: 12
  d_inner: 3072
train:
  steps: 100000
  batch_size: 512
  learning_rate: 1.0e-3
  word_tokens: 300000000
  eval_every: 1000
finetune:
  window: 512
  learning_rate: 4.0e-5
  head_learning_rate: 2.0e-3
