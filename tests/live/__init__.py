"""Tests of the `kimport` binary against real servers and other people's clients and readers."""
