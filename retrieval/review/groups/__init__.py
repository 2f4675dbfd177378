"""Sorts a collection's unlabelled images group by group, and clears out junk and duplicates."""
