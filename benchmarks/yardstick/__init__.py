"""How good a pre-trained model is, where pre-training can show: on five tasks with few labels."""
