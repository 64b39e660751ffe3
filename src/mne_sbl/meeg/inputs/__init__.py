"""Read MNE's data: channels, conditions, windows and samples."""
