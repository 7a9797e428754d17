"""Text to token ids: readers, cleaning, segmenters, the vocabulary and the Ray job."""
