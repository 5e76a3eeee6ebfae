"""Stubs generated from `proto/ekgmorph/v1` by `make protos`."""
