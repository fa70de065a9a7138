"""Tables of public names, one for each family. `../namespaces.py` describes their form."""
