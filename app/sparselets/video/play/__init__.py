"""The state and the threads of the player. Nothing here knows of Qt."""
