"""Evidence bundles: packing one from a home, and verifying one with nothing but a checkpoint."""
