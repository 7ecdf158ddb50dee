"""Inbox: every call that waits for a decision."""

from bigtool.ui import inbox, markup, shell, threads

with shell.page() as bench:
    threads.show(bench)
    markup.heading("Inbox", "Calls that wait, from all threads and branches. The oldest comes first.")
    inbox.show(bench)
