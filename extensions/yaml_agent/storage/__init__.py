"""What is kept between runs: conversations, notes and registered tools."""
