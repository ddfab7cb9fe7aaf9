"""What only earlier releases wrote: its readers, and the rules by which it was made.

Nothing here changes, since what users stored must go on opening and verifying. The rest of the
code chooses by a format's version once, where it reads it.
"""

__all__: list[str] = []
