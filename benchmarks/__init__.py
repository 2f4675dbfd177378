"""Measures speed and error rates against peers: ``scripts/bench [--quick] [SECTION...]``."""
