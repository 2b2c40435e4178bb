"""What lyftctl remembers of each deployment, and where it keeps that."""
