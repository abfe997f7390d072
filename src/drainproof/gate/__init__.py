"""Whether a build may ship. The gate reads results, never a cluster."""
