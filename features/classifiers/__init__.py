"""Methods that turn distances and labels into posteriors."""
