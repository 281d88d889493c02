"""A knowledge base of timed rows. Its blocks and pins are the truth, and the index and the states follow from them."""
