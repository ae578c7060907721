"""Reports: one self-contained HTML page, and the files that go with it."""
