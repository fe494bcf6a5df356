"""What developers run: provisioning, the local cluster and generators."""
