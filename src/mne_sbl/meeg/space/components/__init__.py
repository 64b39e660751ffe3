"""What can be active in the brain: dipoles, patches, labels and the user's own components."""
