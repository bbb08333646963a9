"""Regular expressions for the context of a mention, matched against lowercase text.

A pattern for preceding context ends where the mention starts, and is searched within a short
window. Every repetition is bounded too, so parsing takes linear time.
"""
