"""What a run tells people and programs. Reports read results and histories, never a cluster."""
