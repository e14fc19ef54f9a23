"""A trace as memory-mapped columns; the cache that holds them; the jobs that fill it."""
