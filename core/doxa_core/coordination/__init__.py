"""The rules by which concurrent processes share a run: checkpoints, leases, batches and budgets."""
