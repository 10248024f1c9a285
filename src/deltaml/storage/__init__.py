"""Checksummed HDF5 files, the cache that holds them, receipts, and pruning."""
