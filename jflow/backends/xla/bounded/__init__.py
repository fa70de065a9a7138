"""Programs for sizes that change: traced with symbolic sizes, then padded to bounds."""
