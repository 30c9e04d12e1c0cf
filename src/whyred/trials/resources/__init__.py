"""What trials share outside their own processes: files and servers."""
