"""A reader for each format of dialog. All yield the same conversations; `detection` picks one."""
