"""Head models for people who have no MRI, and lead fields from other programs."""
