"""How the first release read data, faults and all. Never change what it yields.

A run of that release resumes through it, on the examples that it began with, as
`--format version1`. It also stands for that release's `data.formats`.
"""
