"""What is sealed: opening, sealing and verifying reports, and every older format."""
