"""Draws long rows more often: the squared-norm sampling of Frieze, Kannan and Vempala.

It takes one pass over a party's rows. Unlike leverage, it ignores how the columns correlate.
"""


def score(x):
    """Takes one party's standardised columns, and gives a number of 0 or more for each row."""
    return (x**2).sum(axis=1)
