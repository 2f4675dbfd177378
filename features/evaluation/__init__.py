"""Measures how well a plan classifies and ranks labelled images."""
