"""From recordings to aligned beats: detection, alignment and quality."""
