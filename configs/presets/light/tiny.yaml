# A narrow network, for a first try.
word2vec:
  dimensions: 64
finetune:
  filters: 64
  lstm_units: 64
