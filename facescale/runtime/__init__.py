"""Where graphs run: threads or a cluster, thread limits and progress."""
