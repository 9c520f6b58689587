"""Finds out what a step computes, and what it reads from outside."""
