# Tables 2 to 4 of the CWSXLNet paper. Where it is silent, Chinese XLNet's values.
tokenizer:
  markers: true
  max_characters: 14516
  subwords: 0
data:
  seq_len: 512
  reuse_len: 256
  mem_len: 384
  bi_data: true
  mask_alpha: 6
  mask_beta: 1
  num_predict: 85
  perm_size: 256
model:
  n_layer: 6
  d_model: 768
  n_head: 12
  d_inner: 3072
  activation: gelu
  dropout: 0.1
  attention_dropout: 0.1
  word_bias: 1.0e-4  # 1e30 times the paper's mask argument of 1e-34
train:
  steps: 100000
  batch_size: 8
  learning_rate: 2.5e-5
  weight_decay: 0.01
  adam_epsilon: 1.0e-6
finetune:
  learning_rate: 2.0e-5
  head_learning_rate: 2.0e-5
  gru_units: 128
  gru_dropout: 0.5
  dropout: 0.3
