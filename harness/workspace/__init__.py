"""A workdir and its repository: keeping git to them, copying them, and finding what changed."""
