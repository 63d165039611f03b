"""Durable control: what runs inside Temporal workflows."""
