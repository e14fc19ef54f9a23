"""A simulated Horovod job, and writers of its timeline and its Nsight Systems export."""
