"""The models behind one small protocol (base.py), and what makes them dependable."""
