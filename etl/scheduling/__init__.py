"""Inbox scanning, and the scheduler of the daily job."""
