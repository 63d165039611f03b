"""Durable circuit breakers and recovery policies for LLM and recall calls, on Temporal."""
