"""Inbox: every call that waits for a decision."""

from bigtool.ui import inbox, markup, shell

with shell.page() as bench:
    markup.heading("Inbox", "Calls that wait, from all threads and branches. The oldest comes first.")
    inbox.show(bench)
