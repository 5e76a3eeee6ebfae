"""Finding recordings in folders and buckets."""
