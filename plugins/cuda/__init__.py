"""FftConv's arithmetic for GPUs, on torch tensors. The same lines run on host memory in tests."""
