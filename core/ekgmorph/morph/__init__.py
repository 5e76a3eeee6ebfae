"""The morph engine: targets, directions, stepping and summaries, on plain arrays."""
