"""A night's HTML report and Data Docs. They work from fixed samples, so their cost barely grows with the log."""
