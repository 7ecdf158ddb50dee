"""Choosing some tools from a catalog that is too large for a list."""

import streamlit as st

from bigtool import Workbench

LISTED = 200


def show(bench: Workbench, key: str, label: str, start: list[str]) -> list[str]:
    tools = bench.tools()
    if len(tools) > LISTED:
        query = st.text_input("Find tools to choose from", key=f"{key}-query", live=True, icon=":material/search:")
        tools = [hit.tool for hit in bench.search(query, 30)] if query else []
    chosen = st.session_state.get(key, start)
    return st.multiselect(label, list(dict.fromkeys([*start, *chosen, *(tool.id for tool in tools)])), start, key=key)
