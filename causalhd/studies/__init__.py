"""Many fits at once: methods side by side, and over simulated samples."""
