"""Traces -> candidates."""
