"""Labelled tables, fine-tuning, metrics and prediction."""
