"""Which scenarios reach which of Nomad's code, and so which of them to run for a patch."""
