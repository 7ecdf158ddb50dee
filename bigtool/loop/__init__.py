"""The parts of the tool agent that graph.py wires together."""
