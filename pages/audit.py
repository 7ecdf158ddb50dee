"""Audit log: who or which rule let each call through."""

from bigtool.ui import audit, markup, shell, threads

with shell.page(wide=True) as bench:
    threads.show(bench)
    markup.heading("Audit log", "The newest comes first. Entries can't be changed, and they outlive their thread.")
    audit.show(bench)
