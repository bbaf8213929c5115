"""Serving the model APIs on loopback. The gateway and the scripted model are both made of this."""
