"""Starting, streaming and stopping runs, in this process or on a worker."""
