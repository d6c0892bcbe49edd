"""Models from other people's packages, unchanged, and a trial of blockwave on each."""
