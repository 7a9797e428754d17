# Under a minute on a laptop.
word2vec:
  dimensions: 64
finetune:
  filters: 64
  lstm_units: 64
