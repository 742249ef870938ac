"""One treated unit, whose path without treatment is predicted from the others."""
