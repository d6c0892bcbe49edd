"""FftConv in standard ONNX nodes, for runtimes that cannot load blockwave's code."""
