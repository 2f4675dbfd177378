"""Feature types, methods, networks and the one executor that runs them."""
