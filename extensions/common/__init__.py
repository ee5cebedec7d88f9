"""What two or more extensions share."""
