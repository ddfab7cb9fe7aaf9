"""The Python way in, with data frames.

It speaks the HTTP API: to a server over the network, and to a home within this process. So each
call has the same checks, limits and entries in the activity log as its route.
"""

__all__ = ["client"]
