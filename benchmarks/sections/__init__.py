"""One module per section, each with ``rows(quick: bool) -> Iterator[Row]``."""
