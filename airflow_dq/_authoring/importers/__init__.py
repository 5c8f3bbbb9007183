"""One reader for the files of each other tool."""
