"""Ranking: orders nodes by how likely they are to be confirmed as one label. docs/method.md explains it.

Confirmed cases are no random sample, and cleared nodes are those that looked most guilty. So every view here tells
the confirmed from the rest, and gives an order and no chances.
"""
