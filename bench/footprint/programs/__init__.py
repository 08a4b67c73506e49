"""The real software of the footprint suite, and the clients of its servers."""
