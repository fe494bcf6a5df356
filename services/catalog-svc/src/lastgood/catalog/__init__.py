"""People, roles, workspaces, grants and the names of assets."""
