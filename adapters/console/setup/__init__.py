"""Set-up in the browser: the first account, and a dryer from its files to its first live estimate."""
