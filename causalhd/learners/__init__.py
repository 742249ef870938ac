"""Models of a nuisance function. Each is fitted on a `Sample` and predicts every row of its matrix."""
