"""For the few places where the pages need JavaScript of their own."""

from pathlib import Path
from typing import Any

import streamlit as st


def mount(script: Path, data: dict[str, Any], **callbacks: Any) -> None:
    """Its element has the script's name as its class, and its state is under that name in the session."""
    name, code = script.stem, script.read_text(encoding="utf-8")
    component = st.components.v2.component(name, html=f'<div class="{name}"></div>', js=code, isolate_styles=False)
    component(data=data, key=name, **callbacks)
