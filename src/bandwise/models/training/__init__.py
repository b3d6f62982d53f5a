"""The one trainer that serves every network, and its parts."""
