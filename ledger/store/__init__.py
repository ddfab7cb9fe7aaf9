"""The database and the artefact files."""
