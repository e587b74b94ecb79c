"""Times every public op against what its bytes and its arithmetic need."""
