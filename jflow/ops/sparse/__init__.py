"""Ops on SparseTensors, and the sets, edit distances and CTC that are expressed with them."""
