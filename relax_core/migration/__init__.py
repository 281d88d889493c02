"""Brings what format 1 stored up to date. No other code reads that format.

Its contributions and pins are the truth, so each knowledge base is loaded from those as an import would be. From
the first step on the store says format 2, so old code refuses it; until the last it also says that it is being
migrated, so new code finishes the work before anything else.
"""
