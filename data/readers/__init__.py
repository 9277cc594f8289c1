"""A reader for each format. Each yields messages; `data.examples` makes examples of them."""
