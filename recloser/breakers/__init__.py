"""Every decision recloser makes, as pure functions: no Temporal, no clock, no I/O."""
