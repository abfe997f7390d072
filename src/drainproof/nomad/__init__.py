"""The only package that knows python-nomad, Nomad's JSON and Nomad's command line."""
