"""A tour of the whole path, on the German credit data."""
