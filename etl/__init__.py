"""From files to counts: parse cities and deliveries, classify the events, locate them and aggregate them."""
