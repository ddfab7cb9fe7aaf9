"""The web console, rendered on the server.

Every value is escaped, every form carries a token, and a page loads only the console's own files.
"""

__all__ = ["site"]
