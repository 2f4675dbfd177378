"""What an import's tables and paths say about each of its files. Needs no database or settings.

``roles`` has the mapping that an admin gives, and ``suggestions`` completes it. ``matching`` finds
the files that a row means, and ``cases`` gathers the rows of all tables for each file.
"""
