"""Each kind of attack: its settings, and how it assembles the engine's parts."""
