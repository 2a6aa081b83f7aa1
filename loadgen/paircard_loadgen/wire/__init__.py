"""Bytes on the network: addresses, connections, and turning a stream into a record."""
