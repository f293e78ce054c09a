"""Delete personal data from the database's tables, data files and write-ahead log, and record each deletion."""
