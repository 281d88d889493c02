"""A sorted table of counted rows, kept as segments that never change. It knows nothing of what a row means.

A row is five whole numbers and a count. The table is the sum of its segments, so adding rows is adding a
segment, and a negative count takes a row out. Segments are merged now and then, to keep them few.
"""
