"""Who did what and when, from the manifests, the decisions and the activity log.

The log holds only what the other two do not, and nothing that a user typed about an applicant. A
read is in the log before its data is handed over. A row that fails its hash or MAC is marked.
"""

__all__ = ["bundles", "items", "listing", "log"]
