"""The only package that knows Nomad's API, Nomad's JSON and Nomad's command line."""
