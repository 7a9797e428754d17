# Word vectors under a CNN-BiLSTM-Attention. What is not here has its default in configs/settings.py.
finetune:
  head: cnn-bilstm-attention
  epochs: 4
  patience: 3
  batch_size: 64
  learning_rate: 1.0e-3
  head_learning_rate: 2.0e-3
  word_dropout: 0.15
  vector_dropout: 0.2
  dropout: 0.3
  adversarial: 0.6
