"""Methods that compare a query with its candidate references."""
