"""The generalized random forest: arrays in, arrays out."""
