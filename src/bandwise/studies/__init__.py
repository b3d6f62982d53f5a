"""Scenes x models x settings x runs, from one small file."""
