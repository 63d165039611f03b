"""Limits for the whole fleet: leases of money and of time.

A limit's workflow replays `limit`, `cap`, `pace` and `state`, and users' workflows replay
`sharing`. `holding` runs on the worker, and may change freely.
"""
