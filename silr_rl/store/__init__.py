"""What users keep: reading their files, writing ours whole, and the records and folders of each format."""
