# Minutes on a laptop.
tokenizer:
  max_characters: 4000
  subwords: 200
data:
  seq_len: 128
  reuse_len: 64
  mem_len: 32
  num_predict: 24
  mask_alpha: 5
  perm_size: 64
model:
  n_layer: 2
  d_model: 128
  n_head: 2
  d_inner: 512
  dropout: 0
  attention_dropout: 0
train:
  steps: 1200
  batch_size: 32
  learning_rate: 3.0e-3
  eval_every: 250
  checkpoint_every: 500
finetune:
  epochs: 2
  window: 256
  learning_rate: 5.0e-4
  head_learning_rate: 2.0e-3
  gru_units: 64
