"""Keeps a page current: it notes what the page was drawn from, and draws it again when that changes."""

from collections.abc import Callable
from typing import Any, TypeVar

import streamlit as st

IDLE_SECONDS = 2.0
BUSY_SECONDS = 0.25

T = TypeVar("T")


def begin() -> None:
    st.session_state.watched = []
    st.session_state.poll_seconds = IDLE_SECONDS


def watch(read: Callable[[], T]) -> T:
    """Read something cheap now, and again at each poll."""
    value = read()
    st.session_state.watched.append((read, value))
    return value


def hurry() -> None:
    """Something is under way, so poll often."""
    st.session_state.poll_seconds = BUSY_SECONDS


def poll() -> None:
    watched: list[tuple[Callable[[], Any], Any]] = st.session_state.watched
    just_drawn = iter([True])

    @st.fragment(run_every=st.session_state.poll_seconds)
    def check() -> None:
        if not next(just_drawn, False) and any(_has_changed(read, seen) for read, seen in watched):
            st.rerun()

    check()


def _has_changed(read: Callable[[], Any], seen: Any) -> bool:
    try:
        return bool(read() != seen)
    except Exception:  # a deleted thread or a database that is away: the page will say so
        return True
