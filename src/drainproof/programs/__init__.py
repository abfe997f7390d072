"""What Nomad runs for us: the test CSI plugin, and a task driver that needs no root."""
