"""What stands around `Saver`: its ops, finding checkpoints, warm starts, object checkpoints."""
