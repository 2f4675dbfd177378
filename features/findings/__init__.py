"""A model for each finding, learned from a collection's own readings."""
