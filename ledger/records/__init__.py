"""Use cases on portfolios and their records."""
