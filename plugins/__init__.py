"""One subpackage for each way to run FftConv."""
