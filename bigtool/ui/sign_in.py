"""Who may come in."""

import os
from collections.abc import Callable
from typing import NoReturn

import streamlit as st

from bigtool import ConfigError, Forbidden, Workbench
from bigtool.ui import markup

LOOPBACK = ("127.0.0.1", "localhost", "::1")


def is_configured() -> bool:
    return st.secrets.load_if_toml_exists() and "auth" in st.secrets


def admit(open_workbench: Callable[[], Workbench]) -> Workbench:
    """The workbench as the visitor may use it. For anyone else the script ends here."""
    if not is_configured():
        _require_loopback()
        return open_workbench()
    if not st.user.get("is_logged_in"):
        _at_the_door("Sign in to see your team's threads.", "Sign in", st.login)
    if str(st.user.get("email_verified")).lower() == "false":
        _at_the_door("Your email address is not verified. Verify it with your provider.", "Sign out", st.logout)
    try:
        return open_workbench().as_user(str(st.user.get("email") or ""))
    except Forbidden as refusal:
        _at_the_door(str(refusal), "Sign out", st.logout)


def _require_loopback() -> None:
    if st.get_option("server.address") not in LOOPBACK and not os.environ.get("BIGTOOL_ANYONE_CAN_RUN_TOOLS"):
        raise ConfigError(
            "Without sign-in, bigtool serves only this computer, since whoever reaches it can run tools. "
            "Set up sign-in, or start it with: bigtool --anyone-can-run-tools"
        )


def _at_the_door(message: str, label: str, action: Callable[[], None]) -> NoReturn:
    with st.container(key="page", horizontal_alignment="center"):
        markup.empty_state("lock", "bigtool", message)
        st.button(label, type="primary", on_click=action)
    st.stop()


def show_account(bench: Workbench) -> None:
    if is_configured():
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            markup.show(markup.row(markup.icon("person"), bench.person.name, markup.badge(bench.person.role)))
            st.button("Sign out", icon=":material/logout:", on_click=st.logout)
