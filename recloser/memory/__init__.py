"""Memory governed by yield."""
