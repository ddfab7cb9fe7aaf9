"""The rules that the chain enforces."""
