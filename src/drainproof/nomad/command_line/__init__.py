"""Nomad's own command line, and the job files that it parses."""
