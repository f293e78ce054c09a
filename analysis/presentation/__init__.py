"""Translated text and colours for estimates, which the pages, the report and the public site share."""
