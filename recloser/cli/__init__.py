"""The `recloser` command."""
