"""Sorts unlabelled images: groups of like ones, suggested names, and near-duplicates."""
