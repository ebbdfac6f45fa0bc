"""Score a data set that comes in parts: batch by batch, worker by worker, or shard by shard."""
