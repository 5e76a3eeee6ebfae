"""The ledger and the store, shared by services and workers."""
