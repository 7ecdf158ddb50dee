"""The card on which a person decides a call."""
