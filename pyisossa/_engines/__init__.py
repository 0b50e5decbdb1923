"""The label engines: EMU, DSA and SSA behind one interface."""
