"""What `benchlib tune` does inside the program: it captures launches."""
