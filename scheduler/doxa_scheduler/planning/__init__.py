"""Study compilation, validation, cost estimation and sharding."""
