"""Rules: what is allowed, denied or mocked without asking."""

from bigtool.ui import markup, rules, shell, threads

with shell.page() as bench:
    threads.show(bench)
    markup.heading("Rules", "Deny beats ask, ask beats mock, and mock beats allow. A call that no rule covers asks.")
    rules.show_all(bench)
    rules.show_new(bench)
