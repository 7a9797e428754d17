"""The shard format, and the batches that are drawn from it."""
