"""The database and the folder of artefacts.

Only `database.Database` begins and commits a transaction; all else takes a connection. A manifest
is hashed against its ID whenever it is read. The ways in reach the store through use cases only.
"""

__all__: list[str] = []
