"""The ways to carry out the epochs of a job, behind the interface in `base`."""
