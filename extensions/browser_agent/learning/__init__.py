"""What a tenant's tasks leave for the next ones: skills, memories, and the dream that tidies them."""
