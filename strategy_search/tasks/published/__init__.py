"""Published benchmarks, from the hub or from a local copy. Each module gives `source(request)`.

A loader copies only the fields it names into an item. Rationales, hint images and file names stay behind.
"""
