"""What the noise looks like in space and time, learned from the data that hold the signal."""
