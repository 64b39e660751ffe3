"""Single events, their clusters, moving dipoles and maps with no time."""
