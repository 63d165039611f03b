"""Outages played with no server."""
