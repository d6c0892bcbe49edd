"""One subpackage for each way to run blockwave's operators."""
