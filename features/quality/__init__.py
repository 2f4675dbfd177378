"""The checks behind the quality list: films that are misfiled, mirrored, mislabelled or copies."""
