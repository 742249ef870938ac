"""Formula text to terms, and terms with data to columns. formulaic is imported here alone."""
