"""A local Temporal server and a scriptable provider, both on loopback."""
