"""A model as a file for another system: PMML, SQL or one Python program.

An export is made from a model's specification and its schema alone. It takes the lender's own
columns, and gives the model's PD or none. A name or a label in it is always text, and never code.
"""

__all__: list[str] = []
