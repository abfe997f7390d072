"""HTTP requests to a service while it is drained, sent as its callers would send them."""
