"""The driver of the test matrix. tox calls it; docs/testing.md explains the legs."""
