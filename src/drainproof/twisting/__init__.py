"""Runs any scenario under a disturbance that Nomad promises to survive. The bundled ones are in `twists/`."""
