"""A Python step runs in a process of its own, which can reach its inputs and one folder, and nothing else."""
