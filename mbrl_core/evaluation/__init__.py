"""How far a value that was computed in a model can be believed."""
