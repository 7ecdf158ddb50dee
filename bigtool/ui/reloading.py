"""Reading the settings and the user's code again, without a restart."""

import streamlit as st

from bigtool import Workbench
from bigtool.ui import notices


def show_button(bench: Workbench, label: str = "Reload") -> None:
    about = "Reads bigtool.toml, .env, changed sources and your graphs again."
    if bench.person.role == "admin" and st.button(label, icon=":material/sync:", help=about, key=f"reload-{label}"):
        with notices.attempt("Reloaded."):
            bench.reload()
