"""Brings what earlier releases stored up to date.

Format 3 only adds to format 2, so such a store just gets the new number, by which old code refuses it.

No other code reads format 1. Its contributions and pins are the truth, so each knowledge base is loaded from those as
an import would be. From the first step on the store has today's number; until the last it also says that it is being
migrated, so new code finishes the work before anything else.
"""
