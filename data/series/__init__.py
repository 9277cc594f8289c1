"""Numbers in time: from tables to windows to forecast. Only reading dates needs pandas."""
