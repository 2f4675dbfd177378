"""The developers' tools: the builder of networks, and the browser of what networks compute."""
