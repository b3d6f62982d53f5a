"""Satellite and airborne products as they are delivered. Each builds on the common readers."""
