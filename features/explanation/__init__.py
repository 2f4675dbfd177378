"""Why a reference matched a query: the parts of their distance, and where the two differ."""
