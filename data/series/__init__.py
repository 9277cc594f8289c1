"""Time series, from tables to training windows. Only the parsing of dates needs pandas."""
