"""Pure functions from estimate tables to Plotly figures and map states."""
