"""Nomad's HTTP API and its RPC: the way to an agent, the calls, and the JSON."""
