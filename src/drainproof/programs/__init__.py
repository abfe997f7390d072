"""What Nomad runs for us: the test CSI plugin, a proxy for other plugins, and a task driver."""
