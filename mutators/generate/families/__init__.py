"""Families of small graphs, each around something that compilers treat specially."""
