"""I/O on the worker: the relay, models, the recall store and alerts."""
