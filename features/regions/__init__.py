"""Search by region: the six steps after categorisation (Dahmen et al. 2000, section 2)."""
