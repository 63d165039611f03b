"""Feeds recloser's own parsers damaged and pumped input. See benchmarks/README.md."""
