"""Token usage, prices and the upper bounds that budgets are enforced against."""
