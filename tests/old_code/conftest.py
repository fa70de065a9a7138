collect_ignore = ["habits"]
