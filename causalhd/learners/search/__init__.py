"""A search for steps, bends and interactions, after Friedman's MARS (1991). Nothing in it is random."""
