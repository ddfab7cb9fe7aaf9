"""The recipes, one in each file.

A recipe reaches the learners through its search context and imports none, so that a server can
check a request without loading them.
"""

__all__: list[str] = []
