"""The quality list: films that are probably misfiled, mirrored, mislabelled, copies or junk."""
