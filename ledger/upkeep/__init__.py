"""Running an installation: its keys, its place on a shared registry, and its backups."""
