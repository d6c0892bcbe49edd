"""What happens when a model that is being traced reads the values in a tensor."""

from blockwave.export.capture.values._reads import ValueReads, constant_number

__all__ = ["ValueReads", "constant_number"]
