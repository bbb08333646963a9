"""Compiles studies into runs and shards, and manages their lifecycle."""
